// The float32 error bound, on inputs that are searched for to break it. Random data never would.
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

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(no_chain_of_additions_is_too_long),
      cmocka_unit_test(a_peak_keeps_the_gradients_of_all_its_windows)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
