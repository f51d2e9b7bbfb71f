// The porting reports through the C API: failed allocations, huge sizes, and every kind of rule.
#include "../engine/support.h"

static int allocations_left = -1;

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_realloc(void *old, size_t bytes);

static bool fails(void) { return allocations_left >= 0 && allocations_left-- == 0; }
void *__wrap_malloc(size_t bytes) { return fails() ? NULL : __real_malloc(bytes); }
void *__wrap_calloc(size_t count, size_t bytes) {
  return fails() ? NULL : __real_calloc(count, bytes);
}
void *__wrap_realloc(void *old, size_t bytes) {
  return fails() ? NULL : __real_realloc(old, bytes);
}

static poolkit_layer *parse(const char *text) {
  poolkit_layer *layer = NULL;
  poolkit_error error;
  if (poolkit_layer_parse(text, &layer, &error)) fail_msg("%s", error.message);
  return layer;
}

typedef enum { EXPLAIN, TRANSLATE, DIFF, REPORT_KINDS } report_kind;

static poolkit_status make(int kind, const poolkit_layer *layer, const poolkit_layer *other,
                           const char *dialect, const poolkit_tensor *input,
                           poolkit_report **report, poolkit_error *error) {
  if (kind == EXPLAIN) return poolkit_explain(layer, input, report, error);
  return kind == TRANSLATE ? poolkit_translate(layer, dialect, input, report, error)
                           : poolkit_diff(layer, other, input, report, error);
}

TEST(each_allocation_can_fail) {
  poolkit_layer *layer = parse("torch.AvgPool2d(3, 2, 1)"),
                *other = parse("keras.AveragePooling2D(3, 2, 'same')");
  const poolkit_tensor input = {.rank = 4, .shape = {1, 2, 8, 8}};
  for (int kind = 0; kind < REPORT_KINDS; kind++) {
    poolkit_status status = POOLKIT_OUT_OF_MEMORY;
    for (int succeeding = 0; status != POOLKIT_OK; succeeding++) {
      poolkit_report *report;
      allocations_left = succeeding;
      status = make(kind, layer, other, "keras", &input, &report, NULL);
      assert_int_equal(status, allocations_left < 0 ? POOLKIT_OUT_OF_MEMORY : POOLKIT_OK);
      assert_true((report != NULL) == (status == POOLKIT_OK));
      allocations_left = -1;
      poolkit_report_free(report);
    }
  }
  poolkit_layer_free(layer);
  poolkit_layer_free(other);
}

// Each layer differs from every other one, in a way of its own.
static const char *const DISTINCT[] = {
    "torch.MaxPool2d(3, 2, 1)",
    "torch.MaxPool2d(3, 2, 1, dilation=2, ceil_mode=True)",
    "torch.AvgPool2d(3, 2, 1)",
    "torch.AvgPool2d(3, 2, 1, divisor_override=5)",
    "torch.LPPool2d(3, 3, 2, True)",
    "torch.AdaptiveAvgPool2d((3, 5))",
    "megengine.AvgPool2d(3, 2, 1)",
    "tinytensor.MinPool2d(2, 3, 3)",
    "bigdl.SpatialAveragePooling(3, 2, 2, 3, 0, 0, ceilMode=true, divide=false)",
    "onnx.GlobalLpPool(p=1)",
    "poolkit.max(3, 2, 1, pad_value=0)",
    "poolkit.max(3, 2, 1, clamp=(0, 6), ties='last')",
    "poolkit.max(3, 2, 1, nodata=-9999)",
    "poolkit.max(3, 2, 1, min_count=5)",
    "poolkit.mode(3, 2, 1)",
    "poolkit.avg(2, 3, [[4, 0], [-1, 2]], empty='zero', nan='gap')",
    "poolkit.avg(2, 3, [[4, 0], [-1, 2]])",
    "poolkit.avg(keepdims=False)",
    "poolkit.sum([3], [2])",
};
enum { DISTINCT_COUNT = sizeof DISTINCT / sizeof *DISTINCT };

static void check_reports(const poolkit_tensor *input) {
  for (int i = 0; i < DISTINCT_COUNT; i++) {
    poolkit_layer *layer = parse(DISTINCT[i]);
    for (int turn = 0; turn < DIFF + DISTINCT_COUNT; turn++) {
      poolkit_layer *other = parse(DISTINCT[turn < DIFF ? i : turn - DIFF]);
      poolkit_report *report;
      poolkit_error error;
      if (make(turn < DIFF ? turn : DIFF, layer, other, "all", input, &report, &error)) {
        fail_msg("%s, turn %d: %s", DISTINCT[i], turn, error.message);
      }
      assert_true(report->json[0] == '{' && report->text[strlen(report->text) - 1] == '\n');
      if (turn >= DIFF && report->exact != (turn - DIFF == i))
        fail_msg("%s: %s", DISTINCT[i], report->text);
      poolkit_report_free(report);
      poolkit_layer_free(other);
    }
    poolkit_layer_free(layer);
  }
}

TEST(every_kind_of_rule_is_reported) {
  check_reports(&(poolkit_tensor){.rank = 4, .shape = {2, 3, 14, 12}});
}

TEST(huge_shapes_are_answered_without_visiting_them) {
  check_reports(&(poolkit_tensor){.rank = 4, .shape = {1, 1, 400000000, 300000002}});
}

// The step that a translation to the target must have at unknown sizes, or the reason for none.
TEST(unknown_sizes_get_steps_that_need_none) {
  static const char *const cases[][3] = {
      {"onnx.AveragePool(kernel_shape=[3, 2], strides=[2, 3], auto_pad='SAME_LOWER')", "torch",
       "pad_same"},
      {"torch.AvgPool2d(3, 2, 1, True)", "tfjs", "divide_by_ones"},
      {"poolkit.sum(3, 2, 1, pad_value=0)", "keras", "multiply"},
      {"poolkit.min(keepdims=False, axes=-1)", "onnx", "squeeze"},
      {"poolkit.lp(p=3)", "tf.nn", "reduce"},
      {"poolkit.max(3, 2, 1, axes=-1)", "tflite", "expand_dims"},
      {"torch.AdaptiveMaxPool2d(3)", "flax", "grow with the input"},
      {"torch.MaxPool2d(3, dilation=2)", "paddle", "dilated"},
      {"poolkit.max(3, 2, 1, min_count=3)", "torch", "misses its min_count"},
      {"poolkit.mode(2)", "torch", "no mode"}};
  const poolkit_tensor input = {
      .rank = 4, .shape = {POOLKIT_UNKNOWN_SIZE, 3, POOLKIT_UNKNOWN_SIZE, POOLKIT_UNKNOWN_SIZE}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    poolkit_layer *layer = parse(cases[i][0]);
    poolkit_report *report;
    assert_int_equal(poolkit_translate(layer, cases[i][1], &input, &report, NULL), POOLKIT_OK);
    if (report->exact || !strstr(report->json, cases[i][2]))
      fail_msg("%s: %s", cases[i][0], report->text);
    poolkit_report_free(report);
    poolkit_layer_free(layer);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_allocation_can_fail), cmocka_unit_test(every_kind_of_rule_is_reported),
      cmocka_unit_test(unknown_sizes_get_steps_that_need_none),
      cmocka_unit_test(huge_shapes_are_answered_without_visiting_them)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
