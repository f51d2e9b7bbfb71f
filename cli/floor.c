#include "floor.h"

#include <stdint.h>
#include <string.h>

// One AVX2 register, or two narrower ones, at any address.
typedef uint64_t vector __attribute__((vector_size(32), aligned(1), may_alias));

// A block is four vectors: enough independent loads to keep the memory system busy.
enum { BLOCK = 4 * sizeof(vector), BLOCKS_PER_TURN = 16 };

typedef struct {
  const unsigned char *input;
  unsigned char *output;
  size_t input_bytes, output_bytes;
} transfer;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

// Inlined into each caller, so that it is compiled for that caller's instruction set.
static inline __attribute__((always_inline)) void move(transfer job) {
  size_t to_read = job.input_bytes / BLOCK, to_write = job.output_bytes / BLOCK;
  const size_t turns = smaller(to_read, to_write) / BLOCKS_PER_TURN + 1;
  const size_t reads_per_turn = to_read / turns + 1, writes_per_turn = to_write / turns + 1;
  vector a = {0}, b = {0}, c = {0}, d = {0};
  while (to_read > 0 || to_write > 0) {
    const size_t reads = smaller(reads_per_turn, to_read);
    const size_t writes = smaller(writes_per_turn, to_write);
    for (size_t i = 0; i < reads; i++, job.input += BLOCK) {
      const vector *from = (const vector *)job.input;
      a ^= from[0];
      b ^= from[1];
      c ^= from[2];
      d ^= from[3];
    }
    for (size_t i = 0; i < writes; i++, job.output += BLOCK) {
      vector *to = (vector *)job.output;
      to[0] = a;
      to[1] = b;
      to[2] = c;
      to[3] = d;
    }
    to_read -= reads;
    to_write -= writes;
  }
  a ^= b ^ c ^ d;
  uint64_t all = a[0] ^ a[1] ^ a[2] ^ a[3];
  for (size_t i = 0; i < job.input_bytes % BLOCK; i++) all ^= job.input[i];
  // Without this store, reads that no write follows could be optimised away.
  volatile uint64_t kept = all;
  memset(job.output, (unsigned char)kept, job.output_bytes % BLOCK);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void move_avx2(transfer job) { move(job); }
#endif

static void move_fastest(transfer job) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    move_avx2(job);
    return;
  }
#endif
  move(job);
}

static size_t share_start(size_t bytes, int share, int shares) {
  return share == shares ? bytes : bytes / BLOCK / (size_t)shares * (size_t)share * BLOCK;
}

void floor_pass(const void *input, size_t input_bytes, void *output, size_t output_bytes,
                int threads) {
  if (threads <= 1) {
    move_fastest((transfer){input, output, input_bytes, output_bytes});
    return;
  }
#ifdef _OPENMP
#pragma omp parallel for num_threads(threads) schedule(static)
#endif
  for (int i = 0; i < threads; i++) {
    const size_t read = share_start(input_bytes, i, threads);
    const size_t written = share_start(output_bytes, i, threads);
    move_fastest((transfer){(const unsigned char *)input + read, (unsigned char *)output + written,
                            share_start(input_bytes, i + 1, threads) - read,
                            share_start(output_bytes, i + 1, threads) - written});
  }
}
