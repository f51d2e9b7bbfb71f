// Error bounds and exact rounding, on inputs that are chosen to break them. Random data never
// would.
#include <math.h>

#include "support.h"

enum { TRIES = 32 };

// Next to a 1, an addition loses this, so each cell of it that leaves a sum unchanged adds as much
// to the error.
static const float CRUMB = 0x1p-24F;

typedef struct {
  int64_t rows, columns, row_stride;
} window;

// Each channel has a 1 in another cell of the first window, and gets as many crumbs in that cell's
// row and column as its sum loses.
static void expect_few_lost(window w, bool channels_last) {
  const int64_t rows = w.rows + 5 * w.row_stride, columns = w.columns + 40;
  const int64_t pixel = channels_last ? TRIES : 1, channel = channels_last ? 1 : rows * columns;
  const poolkit_tensor input = {
      .rank = 3, .shape = {TRIES, rows, columns}, .strides = {channel, columns * pixel, pixel}};
  const poolkit_pooling pooling = {
      .reduction = POOLKIT_SUM,
      .axis_count = 2,
      .axes = {{.window = w.rows, .stride = w.row_stride}, {.window = w.columns, .stride = 1}}};
  poolkit_plan *plan = plan_pooling(&pooling, &input);
  const poolkit_tensor *output = &poolkit_plan_describe(plan)->output;
  float *x = calloc((size_t)poolkit_tensor_count(&input), sizeof *x);
  float *y = malloc((size_t)poolkit_tensor_count(output) * sizeof *y);
  for (int64_t c = 0; c < TRIES; c++)
    x[c * channel + (c % w.rows * columns + c % w.columns) * pixel] = 1;
  int lost[TRIES] = {0};
  for (int64_t i = 0; i < w.rows + w.columns; i++) {
    float *cells[TRIES];
    for (int64_t c = 0; c < TRIES; c++) {
      const int64_t row = i < w.rows ? i : c % w.rows,
                    column = i < w.rows ? c % w.columns : i - w.rows;
      cells[c] = &x[c * channel + (row * columns + column) * pixel];
      if (*cells[c] == 0) *cells[c] = CRUMB;
    }
    assert_int_equal(poolkit_forward(plan, x, y, &(poolkit_context){.threads = 1}, NULL), 0);
    for (int64_t c = 0; c < TRIES; c++) {
      if (*cells[c] == 1) continue;
      const bool is_lost = y[c * output->strides[0]] == 1;
      lost[c] += is_lost;
      if (!is_lost) *cells[c] = 0;
    }
  }
  for (int c = 0; c < TRIES; c++) {
    assert_true(lost[c] > 0);
    // An average rounds once more.
    if ((lost[c] + 1) * (double)CRUMB > 2e-6)
      fail_msg("%dx%d loses %d additions", (int)w.rows, (int)w.columns, lost[c]);
  }
  free(x);
  free(y);
  poolkit_plan_free(plan);
}

TEST(no_chain_of_additions_is_too_long) {
  const window windows[] = {{17, 17, 1}, {47, 47, 1}, {53, 53, 1},
                            {77, 77, 1}, {22, 17, 5}, {22, 77, 5}};
  for (size_t i = 0; i < sizeof windows / sizeof *windows; i++) {
    expect_few_lost(windows[i], true);
    expect_few_lost(windows[i], false);
  }
}

// Every window holds one peak, so its gradient is all of dy: a 1, and crumbs in its row and column.
static void expect_crumbs_kept(int64_t size, bool channels_last) {
  const int64_t side = 2 * size - 1, channels = channels_last ? TRIES : 1;
  const poolkit_tensor input = {
      .rank = 3, .shape = {channels, side, side}, .strides = {1, side * channels, channels}};
  const poolkit_pooling pooling = {
      .reduction = POOLKIT_MAX,
      .axis_count = 2,
      .axes = {{.window = size, .stride = 1}, {.window = size, .stride = 1}}};
  poolkit_plan *plan = plan_pooling(&pooling, &input);
  const int64_t *strides = poolkit_plan_describe(plan)->output.strides;
  const size_t cells = (size_t)poolkit_tensor_count(&input);
  float *x = calloc(cells, sizeof *x), *dy = calloc(cells, sizeof *dy),
        *dx = malloc(cells * sizeof *dx);
  const int64_t peak = (size - 1) * (side + 1) * channels;
  x[peak] = dy[0] = 1;
  for (int64_t i = 1; i < size; i++) dy[i * strides[1]] = dy[i * strides[2]] = CRUMB;
  assert_int_equal(poolkit_backward(plan, x, NULL, dy, dx, &(poolkit_context){.threads = 1}, NULL),
                   0);
  const double error = fabs((double)dx[peak] - (1 + 2 * (double)(size - 1) * (double)CRUMB));
  if (error > 2e-6) fail_msg("the gradient of a max over %d is off by %g", (int)size, error);
  free(x);
  free(dy);
  free(dx);
  poolkit_plan_free(plan);
}

TEST(a_peak_keeps_the_gradients_of_all_its_windows) {
  const int64_t sizes[] = {9, 16, 17, 18, 31, 40, 101};
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    expect_crumbs_kept(sizes[i], true);
    expect_crumbs_kept(sizes[i], false);
  }
}

// ---- Integer averages ----

enum { SUMS = 4096 };

static int64_t rounded(int64_t sum, int64_t cells, poolkit_integer_average rule) {
  const int64_t whole = llabs(sum) / cells, twice_rest = llabs(sum) % cells * 2;
  const bool goes_up = rule != POOLKIT_INTEGER_TRUNCATE &&
                       (twice_rest > cells ||
                        (twice_rest == cells && (rule == POOLKIT_INTEGER_HALF_AWAY || whole % 2)));
  return sum < 0 ? -whole - goes_up : whole + goes_up;
}

typedef struct {
  poolkit_dtype dtype;
  int64_t lowest, highest;
} integer_type;

// Each channel's sum is at or beside a whole or half multiple of the cells, over the whole range.
static void expect_exact_averages(integer_type type, int64_t cells, poolkit_integer_average rule) {
  const poolkit_tensor input = {.dtype = type.dtype, .rank = 2, .shape = {cells, SUMS}};
  const poolkit_pooling pooling = {.reduction = POOLKIT_AVERAGE,
                                   .axis_count = 1,
                                   .trailing_axes = 1,
                                   .axes = {{.window = cells}},
                                   .integer_average = rule};
  poolkit_plan *plan = plan_pooling(&pooling, &input);
  const size_t size = poolkit_dtype_size(type.dtype);
  char *x = malloc((size_t)cells * SUMS * size), y[SUMS * 2];
  int64_t expected[SUMS];
  for (int64_t c = 0; c < SUMS; c++) {
    const int64_t base = type.lowest + (type.highest - 1 - type.lowest) * (c / 8) / (SUMS / 8 - 1);
    const int64_t rests[] = {0,         1,     cells / 2 - 1, cells / 2, cells / 2 + 1,
                             cells - 1, cells, cells / 3};
    expected[c] = rounded(base * cells + rests[c % 8], cells, rule);
    for (int64_t i = 0; i < cells; i++) {
      const int64_t cell = base + (i < rests[c % 8]);
      memcpy(x + (i * SUMS + c) * size, &cell, size);
    }
  }
  assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), 0);
  for (int64_t c = 0; c < SUMS; c++) {
    if (memcmp(y + c * size, &expected[c], size) != 0)
      fail_msg("%s, %d cells, rule %d: not %d", poolkit_dtype_name(type.dtype), (int)cells,
               (int)rule, (int)expected[c]);
  }
  free(x);
  poolkit_plan_free(plan);
}

TEST(integer_averages_round_exactly) {
  const integer_type types[] = {{POOLKIT_UINT8, 0, UINT8_MAX},
                                {POOLKIT_INT8, INT8_MIN, INT8_MAX},
                                {POOLKIT_UINT16, 0, UINT16_MAX},
                                {POOLKIT_INT16, INT16_MIN, INT16_MAX}};
  const poolkit_integer_average rules[] = {POOLKIT_INTEGER_TRUNCATE, POOLKIT_INTEGER_HALF_AWAY,
                                           POOLKIT_INTEGER_HALF_EVEN};
  for (int64_t cells = 2; cells < 3000; cells += cells < 140 ? 1 : cells) {
    for (int i = 0; i < 12; i++) expect_exact_averages(types[i / 3], cells, rules[i % 3]);
  }
}

// ---- Lp norms ----

enum { NORMS = 1 << 14, TAPS = 4 };

// The magnitudes sweep the exponents, and the mantissas never repeat.
static void expect_close_norms(double order) {
  const poolkit_tensor input = {.rank = 2, .shape = {TAPS, NORMS}};
  const poolkit_pooling pooling = {.reduction = POOLKIT_LP,
                                   .lp_order = order,
                                   .axis_count = 1,
                                   .trailing_axes = 1,
                                   .axes = {{.window = TAPS}}};
  poolkit_plan *plan = plan_pooling(&pooling, &input);
  static float x[TAPS][NORMS], dx[TAPS][NORMS], y[NORMS], dy[NORMS];
  const double ranges[] = {2, 60 / order, 120};
  for (int r = 0; r < 3; r++) {
    for (int c = 0; c < NORMS; c++) {
      dy[c] = 1;
      for (int t = 0; t < TAPS; t++)
        x[t][c] = (float)(exp2(ranges[r] * (2.0 * c / NORMS - 1)) *
                          (1 + fmod((c * TAPS + t) * 0.618034, 1)) * (t % 2 ? -1 : 1));
    }
    assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), 0);
    assert_int_equal(poolkit_backward(plan, x, NULL, dy, dx, NULL, NULL), 0);
    for (int c = 0; c < NORMS; c++) {
      const double scale = fabsf(x[0][c]);
      double sum = 0;
      for (int t = 0; t < TAPS; t++) sum += pow(fabsf(x[t][c]) / scale, order);
      const double norm = scale * pow(sum, 1 / order), slope = pow(scale / norm, order - 1);
      if (!(fabs(y[c] / norm - 1) < 2e-6)) fail_msg("order %g: %a, not %a", order, y[c], norm);
      if (!(fabs(dx[0][c] / slope - 1) < 2e-6 * order))
        fail_msg("order %g: gradient %a, not %a", order, dx[0][c], slope);
    }
  }
  poolkit_plan_free(plan);
}

// The same in float64, where powers have longer series.
static void expect_close_double_norms(double order) {
  const poolkit_tensor input = {.dtype = POOLKIT_FLOAT64, .rank = 2, .shape = {2, NORMS}};
  const poolkit_pooling pooling = {
      .reduction = POOLKIT_LP, .lp_order = order, .trailing_axes = 1, .axes = {{.window = 2}}};
  poolkit_plan *plan = plan_pooling(&pooling, &input);
  static double x[2][NORMS], y[NORMS];
  const double ranges[] = {2, 500 / order, 1000};
  for (int r = 0; r < 3; r++) {
    for (int c = 0; c < 2 * NORMS; c++)
      x[c % 2][c / 2] = exp2(ranges[r] * ((double)c / NORMS - 1)) * (1 + fmod(c * 0.618034, 1));
    assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), 0);
    for (int c = 0; c < NORMS; c++) {
      const double norm = x[0][c] * pow(1 + pow(x[1][c] / x[0][c], order), 1 / order);
      if (!(fabs(y[c] / norm - 1) < 2e-13)) fail_msg("order %g: %a, not %a", order, y[c], norm);
    }
  }
  poolkit_plan_free(plan);
}

TEST(norms_of_any_order_and_magnitude_are_close) {
  const double orders[] = {1, 1.01, 1.5, 2, 2.5, 3, 4, 5, 7, 7.3, 8, 11, 15.9, 16, 17};
  for (size_t i = 0; i < sizeof orders / sizeof *orders; i++) {
    expect_close_norms(orders[i]);
    expect_close_double_norms(orders[i]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(no_chain_of_additions_is_too_long),
      cmocka_unit_test(a_peak_keeps_the_gradients_of_all_its_windows),
      cmocka_unit_test(integer_averages_round_exactly),
      cmocka_unit_test(norms_of_any_order_and_magnitude_are_close)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
