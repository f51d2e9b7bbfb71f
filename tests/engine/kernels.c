// Forces each kernel in turn, and compares it with the reference on random poolings that it
// supports, whether or not it would be chosen, on every instruction set.
// Usage: engine_kernels TRIALS_FOR_EACH [KERNEL [FIRST_SEED]]
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trial.h"

enum { WORK = 200000, MOST_DRAWS_FOR_EACH = 5000, MOST_ISAS = 8 };

static const char *forced;
static long uses[MOST_ISAS];

static void note_kernel(const char *names) {
  for (size_t i = 0; poolkit_available_isa(i); i++)
    uses[i] += strstr(names, forced) && strcmp(poolkit_isa(), poolkit_available_isa(i)) == 0;
}

static bool takes_part(const trial *t, const char *isa) {
  poolkit_plan *plan;
  setenv("POOLKIT_ISA", isa, 1);
  if (poolkit_plan_create(&t->pooling, &t->input, NULL, &plan, NULL)) return false;
  const poolkit_plan_info *info = poolkit_plan_describe(plan);
  const char *names[] = {info->kernel, info->indices_kernel, info->backward_kernel};
  bool found = false;
  for (int i = 0; i < 3; i++) found |= names[i] && strstr(names[i], forced);
  poolkit_plan_free(plan);
  return found;
}

// A mask without holes, which vectors may read past the end of a row. It may skip the last axis.
static void draw_dense_mask(dice *d, trial *t) {
  draw_mask(d, t);
  int64_t stride = 1;
  for (int i = t->input.rank - 1; i >= 0; i--) {
    const bool repeats = roll(d, 1, i == t->input.rank - 1 ? 2 : 6) == 1;
    t->pooling.where_strides[i] = repeats ? 0 : stride;
    if (!repeats && t->input.shape[i] > 0) stride *= t->input.shape[i];
  }
}

static trial draw_any_trial(dice *d, long seed) {
  trial t = seed % 8 == 1   ? draw_long_trial(d, WORK)
            : seed % 8 == 2 ? draw_planes_trial(d, WORK)
            : seed % 4 == 0 ? draw_raster_trial(d, WORK)
            : seed % 2      ? draw_network_trial(d, WORK)
                            : draw_trial(d, WORK);
  if (seed % 32 == 8) draw_mode(d, &t);
  if (seed % 3 == 0 && (seed % 4 == 0 || seed % 5 == 0))
    seed % 9 ? draw_dense_mask(d, &t) : draw_mask(d, &t);
  if (roll(d, 1, 10) == 1) draw_min_count(d, &t);
  return t;
}

// Beside SSE2 or NEON, the portable set has only the general kernels.
static bool may_lack_it(const char *isa) {
  return strcmp(isa, "portable") == 0 && poolkit_available_isa(1) &&
         !strstr("large_separable grad_gather grad_scatter divide_cells offsets_to_indices",
                 forced);
}

static bool check_kernel(long trials, long seed) {
  setenv("POOLKIT_KERNEL", forced, 1);
  memset(uses, 0, sizeof uses);
  size_t isas = 1;
  while (poolkit_available_isa(isas)) isas++;
  // The sets take turns to say which trials count, as what a kernel supports depends on the lanes.
  size_t judge = 0;
  for (long done = 0, end = seed + trials * MOST_DRAWS_FOR_EACH; done < trials && seed < end;
       seed++) {
    if (may_lack_it(poolkit_available_isa(judge % isas))) judge++;
    dice d = {.state = (uint64_t)seed * 0x9e3779b97f4a7c15U};
    const trial t = draw_any_trial(&d, seed);
    if (trials > 1 && !takes_part(&t, poolkit_available_isa(judge % isas))) continue;
    done++, judge++;
    if (check_trial(&d, &t, note_kernel)) continue;
    fprintf(stderr, "  to repeat: engine_kernels 1 %s %ld\n", forced, seed);
    return false;
  }
  bool ran_everywhere = true;
  printf("%s:", forced);
  for (size_t i = 0; i < isas; i++) {
    printf(" %ld on %s", uses[i], poolkit_available_isa(i));
    ran_everywhere &= uses[i] > 0 || may_lack_it(poolkit_available_isa(i));
  }
  printf("\n");
  return ran_everywhere;
}

int main(int argc, char **argv) {
  const long trials = argc > 1 ? strtol(argv[1], NULL, 10) : 100;
  setvbuf(stdout, NULL, _IOLBF, 0);
  int passed = 0, failed = 0;
  for (size_t i = 0; (forced = poolkit_kernel_name(i)); i++) {
    if (argc > 2 && strcmp(argv[2], "all") != 0 && strcmp(argv[2], forced) != 0) continue;
    ++*(check_kernel(trials, argc > 3 ? strtol(argv[3], NULL, 10) : (long)i * 1000000) ? &passed
                                                                                       : &failed);
  }
  printf("%d passed, %d failed\n", passed, failed);
  return failed > 0 || passed == 0;
}
