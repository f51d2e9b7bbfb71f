#include <math.h>
#include <string.h>

#include "command.h"
#include "floor.h"
#include "job.h"
#include "json.h"
#include "message.h"
#include "shape.h"
#include "system/system.h"

// A round repeats a pass until the clock's own cost is nothing beside it.
static const double ROUND_SECONDS = 0.002, TOTAL_SECONDS = 0.4;
enum { LEAST_ROUNDS = 3 };

enum { X, Y, SCRATCH, SAVED, DY, DX, BUFFER_COUNT };

typedef struct {
  poolkit_layer *layer;
  poolkit_plan *plan;
  const poolkit_plan_info *info;
  bool backward, channels_last;
  poolkit_context context;
  storage buffers[BUFFER_COUNT];
  double seconds, floor_seconds;
} benchmark;

// Keeps the axes' order, and moves the one before the pooled axes innermost in memory.
static bool store_channels_last(const poolkit_pooling *pooling, poolkit_tensor *input) {
  if (pooling->trailing_axes > 0) return true;
  const int channel_axis = poolkit_pooled_axis(pooling, input->rank, 0) - 1;
  if (channel_axis < 0) {
    return FAIL("--channels-last needs a channel axis before the pooled ones, and %s has none",
                format_shape(input).text);
  }
  set_row_major(input);
  for (int i = channel_axis + 1; i < input->rank; i++) {
    input->strides[i] *= input->shape[channel_axis];
  }
  input->strides[channel_axis] = 1;
  return true;
}

static bool plan(benchmark *bench, poolkit_tensor input) {
  if (poolkit_tensor_count(&input) == 0) {
    return FAIL("the shape %s is empty, so there is nothing to time", format_shape(&input).text);
  }
  poolkit_pooling pooling;
  poolkit_error error;
  if (!succeeded(poolkit_layer_pooling(bench->layer, &input, &pooling, &error), &error) ||
      (bench->channels_last && !store_channels_last(&pooling, &input)) ||
      !succeeded(poolkit_plan_create(&pooling, &input, NULL, &bench->plan, &error), &error)) {
    return false;
  }
  bench->channels_last |= pooling.trailing_axes > 0;
  bench->info = poolkit_plan_describe(bench->plan);
  if (bench->backward && pooling.reduction == POOLKIT_MODE) return FAIL("a mode has no gradient");
  return !bench->backward || bench->info->backward_kernel ||
         FAIL("--backward needs floats: %s has no gradient", poolkit_dtype_name(input.dtype));
}

// Noise, so that no branch predictor flatters a kernel. Floats are from 1 to 2; integers are
// small enough that no sum overflows.
static void fill(storage *buffer, poolkit_dtype dtype) {
  static const struct {
    uint64_t random, fixed;
  } BITS[] = {
      [POOLKIT_FLOAT32] = {0x007fffff007fffff, 0x3f8000003f800000},
      [POOLKIT_FLOAT64] = {0x000fffffffffffff, 0x3ff0000000000000},
      [POOLKIT_FLOAT16] = {0x03ff03ff03ff03ff, 0x3c003c003c003c00},
      [POOLKIT_BFLOAT16] = {0x007f007f007f007f, 0x3f803f803f803f80},
      [POOLKIT_INT8] = {UINT64_MAX, 0},
      [POOLKIT_UINT8] = {UINT64_MAX, 0},
      [POOLKIT_INT16] = {UINT64_MAX, 0},
      [POOLKIT_UINT16] = {UINT64_MAX, 0},
      [POOLKIT_INT32] = {0x0000ffff0000ffff, 0},
      [POOLKIT_INT64] = {0xffff, 0},
      [POOLKIT_UINT32] = {0x0000ffff0000ffff, 0},
      [POOLKIT_UINT64] = {0xffff, 0},
      [POOLKIT_BOOL] = {0x0101010101010101, 0},
  };
  uint64_t state = 0x9e3779b97f4a7c15;
  for (size_t at = 0; at < buffer->size; at += sizeof state) {
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    const uint64_t word = (state & BITS[dtype].random) | BITS[dtype].fixed;
    const size_t left = buffer->size - at;
    memcpy(buffer->data + at, &word, left < sizeof word ? left : sizeof word);
  }
}

static bool allocate(benchmark *bench) {
  const poolkit_plan_info *info = bench->info;
  const size_t x = tensor_bytes(&info->input), y = tensor_bytes(&info->output);
  const size_t threads = (size_t)bench->context.threads;
  const size_t sizes[BUFFER_COUNT] = {
      [X] = x,  [Y] = y, [SCRATCH] = info->scratch_bytes * threads, [SAVED] = info->saved_bytes,
      [DY] = y, [DX] = x};
  const int count = bench->backward ? BUFFER_COUNT : SAVED;
  double total = 0;
  for (int i = 0; i < count; i++) total += (double)sizes[i];
  if (!storage_fits_memory(total, "the benchmark")) return false;
  for (int i = 0; i < count; i++) {
    if (!storage_in_memory(&bench->buffers[i], sizes[i], "the benchmark")) return false;
  }
  fill(&bench->buffers[X], info->input.dtype);
  fill(&bench->buffers[DY], info->output.dtype);
  bench->context.scratch = bench->buffers[SCRATCH].data;
  bench->context.scratch_bytes = sizes[SCRATCH];
  return true;
}

typedef bool (*pass)(const benchmark *);

static bool pooling_pass(const benchmark *bench) {
  const storage *buffers = bench->buffers;
  const void *x = buffers[X].data;
  void *y = buffers[Y].data, *saved = buffers[SAVED].data;
  const poolkit_context *context = &bench->context;
  poolkit_error error;
  if (!bench->backward)
    return succeeded(poolkit_forward(bench->plan, x, y, context, &error), &error);
  return succeeded(poolkit_forward_saving(bench->plan, x, y, saved, context, &error), &error) &&
         succeeded(poolkit_backward(bench->plan, x, saved, buffers[DY].data, buffers[DX].data,
                                    context, &error),
                   &error);
}

static bool move_bytes(const benchmark *bench, int threads) {
  const storage *buffers = bench->buffers;
  floor_pass(buffers[X].data, buffers[X].size, buffers[Y].data, buffers[Y].size, threads);
  if (bench->backward) {
    floor_pass(buffers[DY].data, buffers[DY].size, buffers[DX].data, buffers[DX].size, threads);
  }
  return true;
}

static bool serial_floor(const benchmark *bench) { return move_bytes(bench, 1); }
static bool threaded_floor(const benchmark *bench) {
  return move_bytes(bench, bench->context.threads);
}

// The best of interleaved rounds, so that a busy moment hurts neither side alone. Threads slow a
// small job down, so the floor is the better of one thread and all.
static bool measure(benchmark *bench) {
  enum { POOLING, SERIAL, THREADED, PASS_COUNT };
  static const pass PASSES[PASS_COUNT] = {pooling_pass, serial_floor, threaded_floor};
  double best[PASS_COUNT] = {INFINITY, INFINITY, INFINITY};
  int64_t repeats[PASS_COUNT] = {1, 1, 1};
  const int count = bench->context.threads > 1 ? PASS_COUNT : THREADED;
  const double end = system_seconds() + TOTAL_SECONDS;
  for (int round = 0; round < LEAST_ROUNDS || system_seconds() < end; round++) {
    for (int i = 0; i < count; i++) {
      const double start = system_seconds();
      for (int64_t n = 0; n < repeats[i]; n++) {
        if (!PASSES[i](bench)) return false;
      }
      best[i] = fmin(best[i], fmax(system_seconds() - start, 1e-9) / (double)repeats[i]);
      repeats[i] = (int64_t)ceil(ROUND_SECONDS / best[i]);
    }
  }
  bench->seconds = best[POOLING];
  bench->floor_seconds = fmin(best[SERIAL], best[THREADED]);
  return true;
}

static double gigabytes_moved(const benchmark *bench) {
  const size_t once = bench->buffers[X].size + bench->buffers[Y].size;
  return (bench->backward ? 2 : 1) * (double)once / 1e9;
}

static void print_time(const char *label, double seconds, const benchmark *bench) {
  const double scale = seconds >= 1 ? 1 : seconds >= 1e-3 ? 1e3 : 1e6;
  const char *unit = seconds >= 1 ? "s" : seconds >= 1e-3 ? "ms" : "us";
  printf("%-8s %.4g %s, %.1f GB/s\n", label, seconds * scale, unit,
         gigabytes_moved(bench) / seconds);
}

// Training a max runs another kernel than inference does.
static const char *forward_kernel(const benchmark *bench) {
  const poolkit_plan_info *info = bench->info;
  return bench->backward && info->saved_bytes > 0 ? info->argmax_kernel : info->kernel;
}

static void print_text(const benchmark *bench) {
  const poolkit_plan_info *info = bench->info;
  printf("layer    %s\n", poolkit_layer_text(bench->layer));
  printf("input    %s %s%s\n", format_shape(&info->input).text,
         poolkit_dtype_name(info->input.dtype), bench->channels_last ? ", channels last" : "");
  printf("output   %s %s\n", format_shape(&info->output).text,
         poolkit_dtype_name(info->output.dtype));
  printf("kernel   %s\n", forward_kernel(bench));
  if (bench->backward) printf("backward %s\n", info->backward_kernel);
  printf("threads  %d\n", bench->context.threads);
  print_time("time", bench->seconds, bench);
  print_time("floor", bench->floor_seconds, bench);
  printf("ratio    %.2fx the floor, which reads once and writes once\n",
         bench->seconds / bench->floor_seconds);
}

static void print_json(const benchmark *bench) {
  const poolkit_plan_info *info = bench->info;
  fputs("{\"layer\": ", stdout);
  json_string(poolkit_layer_text(bench->layer));
  fputs(", \"input_shape\": ", stdout);
  json_shape(&info->input);
  fputs(", \"output_shape\": ", stdout);
  json_shape(&info->output);
  printf(", \"dtype\": \"%s\", \"channels_last\": %s, \"threads\": %d, \"kernel\": ",
         poolkit_dtype_name(info->input.dtype), bench->channels_last ? "true" : "false",
         bench->context.threads);
  json_string(forward_kernel(bench));
  fputs(", \"backward_kernel\": ", stdout);
  json_string(bench->backward ? info->backward_kernel : NULL);
  printf(
      ", \"seconds\": %.6g, \"gb_per_second\": %.6g, \"floor_seconds\": %.6g, "
      "\"floor_ratio\": %.6g}\n",
      bench->seconds, gigabytes_moved(bench) / bench->seconds, bench->floor_seconds,
      bench->seconds / bench->floor_seconds);
}

static int run_benchmark(const arguments *given) {
  benchmark bench = {.backward = option_value(given, "--backward"),
                     .channels_last = option_value(given, "--channels-last")};
  poolkit_tensor input;
  if (!read_input_tensor(given, &input) || !read_threads(given, &bench.context.threads)) {
    return STATUS_USAGE;
  }
  bench.layer = parse_layer(given->operands[0]);
  const bool ok = bench.layer && plan(&bench, input) && allocate(&bench) && measure(&bench);
  if (ok) (option_value(given, "--json") ? print_json : print_text)(&bench);
  for (int i = 0; i < BUFFER_COUNT; i++) storage_free(&bench.buffers[i]);
  poolkit_plan_free(bench.plan);
  poolkit_layer_free(bench.layer);
  return ok ? STATUS_OK : STATUS_FAILED;
}

const command bench_command = {
    .name = "bench",
    .summary = "Time a layer against a loop that only reads its input and writes its output",
    .operands = {"LAYER"},
    .options = {INPUT_OPTION,
                DTYPE_OPTION,
                THREADS_OPTION,
                {.name = "--channels-last",
                 .help = "keep channels innermost in memory; SHAPE stays in the layer's order"},
                {.name = "--backward", .help = "time a training step: forward, then backward"},
                JSON_OPTION},
    .examples = {"poolkit bench 'torch.MaxPool2d(3, 2, 1)' --input 1x64x112x112",
                 "poolkit bench 'poolkit.min(3, 1, 1)' --input 1080x1920 --dtype uint8 --json"},
    .run = run_benchmark,
};
