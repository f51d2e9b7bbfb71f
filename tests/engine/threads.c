// Threads: the same bits from any number, one plan from many at once, and fork.
#define _DEFAULT_SOURCE
#include <dirent.h>
#include <math.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

enum { MOST_THREADS = 8 };

typedef struct {
  poolkit_task task;
  void *work;
  int64_t item;
} errand;

static void *run_errand(void *given) {
  const errand *e = given;
  e->task(e->item, e->item + 1, e->work);
  return NULL;
}

static void pthread_executor(void *most_seen, int64_t count, int64_t grain, poolkit_task task,
                             void *work) {
  if (count > MOST_THREADS || grain != 1) abort();
  if (count > *(int64_t *)most_seen) *(int64_t *)most_seen = count;
  pthread_t threads[MOST_THREADS];
  errand errands[MOST_THREADS];
  for (int64_t i = 0; i < count; i++) {
    errands[i] = (errand){task, work, i};
    if (pthread_create(&threads[i], NULL, run_errand, &errands[i])) abort();
  }
  for (int64_t i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

// One training step's results, side by side: y, then dx.
typedef struct {
  const poolkit_plan *plan;
  const float *x;
  poolkit_context context;
  float *results;
  size_t bytes;
} step;

static void *take_step(void *given) {
  step *s = given;
  const poolkit_plan_info *info = poolkit_plan_describe(s->plan);
  const int64_t outputs = poolkit_tensor_count(&info->output);
  s->bytes = (size_t)(outputs + poolkit_tensor_count(&info->input)) * sizeof(float);
  s->results = malloc(s->bytes);
  void *saved = malloc(info->saved_bytes + 1);
  if (poolkit_forward_saving(s->plan, s->x, s->results, saved, &s->context, NULL) ||
      poolkit_backward(s->plan, s->x, saved, s->results, s->results + outputs, &s->context, NULL) ||
      poolkit_forward(s->plan, s->x, s->results, &s->context, NULL)) {
    abort();
  }
  free(saved);
  return NULL;
}

// Zeros of both signs and a few NaN, which send some tiles down other paths.
static float *make_input(int64_t count) {
  float *x = malloc((size_t)count * sizeof *x);
  for (int64_t i = 0; i < count; i++) {
    const uint32_t bits = (uint32_t)i * 2654435761U >> 12;
    x[i] = i % 150001 == 70000           ? NAN
           : bits % 3 || i % 3000 < 1000 ? (bits & 8 ? 0.0F : -0.0F)
                                         : (float)bits / 3e5F - 3;
  }
  return x;
}

static void expect_same_bits(const char *layer, poolkit_tensor input) {
  poolkit_plan *plan = plan_layer(layer, input);
  float *x = make_input(poolkit_tensor_count(&input));
  step alone = {.plan = plan, .x = x, .context = {.threads = 1}};
  take_step(&alone);
  const int counts[] = {2, 3, MOST_THREADS};
  for (int i = 0; i < 4; i++) {
    int64_t most_seen = 0;
    step shared = {.plan = plan, .x = x};
    if (i < 3)
      shared.context = (poolkit_context){
          .threads = counts[i], .executor = pthread_executor, .executor_data = &most_seen};
    take_step(&shared);
    if (i < 3) assert_int_equal(most_seen, counts[i]);
    if (memcmp(shared.results, alone.results, alone.bytes) != 0)
      fail_msg("%s differs in run %d", layer, i);
    free(shared.results);
  }
  free(alone.results);
  free(x);
  poolkit_plan_free(plan);
}

TEST(an_early_nan_leaves_later_zeros_their_signs) {
  expect_same_bits("torch.AdaptiveMaxPool1d(1)", (poolkit_tensor){.rank = 2, .shape = {16384, 49}});
  expect_same_bits("poolkit.min([3], 1, 1)", (poolkit_tensor){.rank = 2, .shape = {16668, 24}});
  expect_same_bits("tfjs.maxPool(4, 1, 'same')",
                   (poolkit_tensor){.rank = 4, .shape = {2, 143, 373, 3}});
  expect_same_bits("torch.MaxPool2d(4, 1, 1)",
                   (poolkit_tensor){.rank = 4, .shape = {2, 3, 143, 373}});
}

// A thread keeps the totals of blocks from one tile to the next.
TEST(scans_give_the_same_bits) {
  const poolkit_tensor row = {.rank = 2, .shape = {1, 2400000}};
  expect_same_bits("poolkit.lp([700001], 1, 'same', p=2, nodata=0)", row);
  expect_same_bits("poolkit.max([21, 21], 1, 'same', ties='shared')",
                   (poolkit_tensor){.rank = 2, .shape = {700, 700}});
}

TEST(any_thread_count_gives_the_same_bits) {
  const char *layers[] = {
      "torch.MaxPool2d(3, 2, 1)",      "torch.MaxPool2d(3, 1, 1)",
      "torch.MaxPool2d(13, 1, 6)",     "torch.AvgPool2d(3, 2, 1, count_include_pad=False)",
      "torch.AvgPool2d(19, 1, 9)",     "torch.AdaptiveAvgPool2d(17)",
      "tinytensor.MinPool2d(3, 2, 1)", "torch.LPPool2d(2, 3, 2)",
      "torch.AdaptiveAvgPool2d(1)",    "torch.AdaptiveMaxPool2d(1)"};
  for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
    const int64_t planes = strstr(layers[i], "2d(1)") ? 9 : 1;
    expect_same_bits(layers[i],
                     (poolkit_tensor){.rank = 4, .shape = {1, planes, 900 / planes, 1000}});
    expect_same_bits(
        layers[i],
        (poolkit_tensor){.rank = 4, .shape = {8, 20, 90, 70}, .strides = {126000, 1, 1400, 20}});
  }
}

// Takes the place of the library's own, which asks the machine.
static int64_t last_cache_bytes = 32 << 20;
int64_t pk_last_cache_bytes(void);
int64_t pk_last_cache_bytes(void) { return last_cache_bytes; }

TEST(any_size_of_cache_gives_the_same_bits) {
  const char *layers[] = {"torch.AdaptiveAvgPool2d(1)", "torch.AvgPool2d(2)",
                          "torch.AvgPool2d(3, 2, 1)", "torch.MaxPool2d(3, 2, 1)"};
  const poolkit_tensor inputs[] = {
      {.rank = 4, .shape = {1, 64, 96, 96}},
      {.rank = 4, .shape = {1, 64, 96, 96}, .strides = {589824, 1, 6144, 64}}};
  float *x = make_input(poolkit_tensor_count(&inputs[0]));
  for (int i = 0; i < 8; i++) {
    step steps[2];
    for (int small = 0; small < 2; small++) {
      last_cache_bytes = small ? 1024 : 32 << 20;
      poolkit_plan *plan = plan_layer(layers[i / 2], inputs[i % 2]);
      steps[small] = (step){.plan = plan, .x = x};
      take_step(&steps[small]);
      poolkit_plan_free(plan);
    }
    assert_memory_equal(steps[0].results, steps[1].results, steps[0].bytes);
    free(steps[0].results);
    free(steps[1].results);
  }
  free(x);
}

TEST(threads_share_one_huge_window) {
  const char *layers[] = {"torch.AdaptiveAvgPool2d(1)", "torch.AdaptiveMaxPool2d(1)"};
  const int64_t channels[] = {1, 3, 40};
  for (int i = 0; i < 6; i++) {
    const int64_t c = channels[i / 2], rows = 1200 / c;
    const poolkit_tensor input = {
        .rank = 4, .shape = {1, c, rows, 1000}, .strides = {rows * 1000 * c, 1, 1000 * c, c}};
    poolkit_plan *plan = plan_layer(layers[i % 2], input);
    float *x = make_input(poolkit_tensor_count(&input)), alone[40], shared[40];
    // Without NaN, which would hide a part that went astray.
    for (int64_t at = 70000; at < poolkit_tensor_count(&input); at += 150001) x[at] = (float)at;
    int64_t most_seen = 0;
    const poolkit_context many = {
        .threads = 3, .executor = pthread_executor, .executor_data = &most_seen};
    assert_int_equal(poolkit_forward(plan, x, alone, &(poolkit_context){.threads = 1}, NULL), 0);
    assert_int_equal(poolkit_forward(plan, x, shared, &many, NULL), 0);
    assert_int_equal(most_seen, 3);
    assert_memory_equal(alone, shared, (size_t)c * sizeof *alone);
    free(x);
    poolkit_plan_free(plan);
  }
}

TEST(small_jobs_stay_on_the_calling_thread) {
  poolkit_plan *plan =
      plan_layer("torch.MaxPool2d(2)", (poolkit_tensor){.rank = 3, .shape = {16, 28, 28}});
  float *x = make_input(16 * 28 * 28);
  int64_t most_seen = 0;
  step s = {.plan = plan,
            .x = x,
            .context = {.threads = 8, .executor = pthread_executor, .executor_data = &most_seen}};
  take_step(&s);
  assert_int_equal(most_seen, 0);
  free(s.results);
  free(x);
  poolkit_plan_free(plan);
}

static const poolkit_tensor PICTURE = {.rank = 3, .shape = {3, 300, 300}};

static void counting_executor(void *calls, int64_t count, int64_t grain, poolkit_task task,
                              void *work) {
  (void)grain;
  ++*(int *)calls;
  task(0, count, work);
}

// The build also runs this with OMP_NUM_THREADS=1.
TEST(an_executor_alone_is_enough) {
  poolkit_plan *plan = plan_layer("torch.MaxPool2d(3, 1, 1)", PICTURE);
  float *x = make_input(poolkit_tensor_count(&PICTURE));
  int calls = 0;
  step s = {
      .plan = plan, .x = x, .context = {.executor = counting_executor, .executor_data = &calls}};
  take_step(&s);
  assert_int_equal(calls, 3);
  free(s.results);
  free(x);
  poolkit_plan_free(plan);
}

// Changes when a thread starts or ends.
static long thread_fingerprint(void) {
  long print = 0;
  DIR *threads = opendir("/proc/self/task");
  assert_non_null(threads);
  for (const struct dirent *entry; (entry = readdir(threads));)
    print = print * 31 % 1000003 + strtol(entry->d_name, NULL, 10);
  closedir(threads);
  return print;
}

TEST(jobs_of_any_size_keep_the_same_threads) {
  const poolkit_tensor small = {.rank = 3, .shape = {2, 160, 160}};
  poolkit_plan *plans[] = {plan_layer("torch.MaxPool2d(3, 1, 1)", PICTURE),
                           plan_layer("torch.MaxPool2d(3, 1, 1)", small)};
  float *x = make_input(poolkit_tensor_count(&PICTURE));
  long threads = 0;
  for (int i = 0; i < 9; i++) {
    step s = {.plan = plans[i % 2], .x = x, .context = {.threads = 6}};
    take_step(&s);
    free(s.results);
    if (i == 0) threads = thread_fingerprint();
  }
  assert_int_equal(thread_fingerprint(), threads);
  free(x);
  poolkit_plan_free(plans[0]);
  poolkit_plan_free(plans[1]);
}

TEST(one_plan_runs_from_many_threads) {
  poolkit_plan *plan = plan_layer("torch.MaxPool2d(7, 2, 3)", PICTURE);
  float *x = make_input(poolkit_tensor_count(&PICTURE));
  step steps[MOST_THREADS];
  pthread_t threads[MOST_THREADS];
  for (int i = 0; i < MOST_THREADS; i++) {
    steps[i] = (step){.plan = plan, .x = x, .context = {.threads = 1}};
    assert_int_equal(pthread_create(&threads[i], NULL, take_step, &steps[i]), 0);
  }
  for (int i = 0; i < MOST_THREADS; i++) pthread_join(threads[i], NULL);
  for (int i = MOST_THREADS - 1; i >= 0; i--) {
    assert_memory_equal(steps[i].results, steps[0].results, steps[0].bytes);
    free(steps[i].results);
  }
  free(x);
  poolkit_plan_free(plan);
}

TEST(a_forked_child_does_not_hang) {
  poolkit_plan *plan = plan_layer("torch.MaxPool2d(3, 1, 1)", PICTURE);
  float *x = make_input(poolkit_tensor_count(&PICTURE));
  step before = {.plan = plan, .x = x, .context = {.threads = 2}}, after = before;
  take_step(&before);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    take_step(&after);
    _exit(poolkit_default_threads() != 1 ||
          memcmp(before.results, after.results, before.bytes) != 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  assert_int_equal(status, 0);
  free(before.results);
  free(x);
  poolkit_plan_free(plan);
}

int main(int argc, char **argv) {
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  const struct CMUnitTest tests[] = {cmocka_unit_test(scans_give_the_same_bits),
                                     cmocka_unit_test(any_thread_count_gives_the_same_bits),
                                     cmocka_unit_test(an_early_nan_leaves_later_zeros_their_signs),
                                     cmocka_unit_test(any_size_of_cache_gives_the_same_bits),
                                     cmocka_unit_test(threads_share_one_huge_window),
                                     cmocka_unit_test(small_jobs_stay_on_the_calling_thread),
                                     cmocka_unit_test(an_executor_alone_is_enough),
                                     cmocka_unit_test(jobs_of_any_size_keep_the_same_threads),
                                     cmocka_unit_test(one_plan_runs_from_many_threads),
                                     cmocka_unit_test(a_forked_child_does_not_hang)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
