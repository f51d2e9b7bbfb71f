// The poolkit dialect reaches every field of the neutral pooling.
#include <math.h>

#include "support.h"

TEST(axes_default_to_the_last_ones) {
  assert_output("poolkit.max(2)", "4x6x8", "4x3x4");
  assert_output("poolkit.max(2)", "8", "4");
  assert_output("poolkit.max([2])", "4x6x8", "4x6x4");
  assert_output("poolkit.max((2, 3, 4))", "4x6x8", "2x2x2");
  assert_input_refused("poolkit.max((2, 2))", "8", "needs rank 2");
}

TEST(a_picture_needs_its_axes_named) {
  assert_input_refused("poolkit.max(2)", "48x64x3", "axes=(-3, -2)");
  assert_input_refused("poolkit.avg((2, 2))", "2x9x5x5x4", "axes=(-2, -1)");
  assert_input_refused("poolkit.avg()", "1x48x64x3", "picture");
  assert_input_refused("poolkit.sum(output_size=2)", "48x64x3", "picture");
  assert_output("poolkit.max(2, axes=(-3, -2))", "48x64x3", "24x32x3");
  assert_output("poolkit.max(2, axes=(-2, -1))", "48x64x3", "48x32x1");
  assert_output("poolkit.max([3])", "48x64x3", "48x64x1");
  assert_output("poolkit.max((2, 2, 1))", "48x64x3", "24x32x3");
  assert_output("poolkit.max(2)", "64x3", "32x1");
  assert_output("poolkit.max(2)", "1x512x4x4", "1x512x2x2");
  assert_output("poolkit.max(2)", "4x6x4", "4x3x2");
  assert_output("poolkit.max(2)", "6x6x2", "6x3x1");
  assert_output("poolkit.max(2)", "6x6x5", "6x3x2");
}

TEST(an_average_of_wide_integers_is_float64) {
  assert_output("poolkit.avg(2)", "2x2 int64", "1x1 float64");
  assert_output("poolkit.avg(2)", "2x2 int32", "1x1 float64");
  assert_output("poolkit.avg(2)", "2x2 int16", "1x1 float32");
  assert_output("poolkit.avg(2, integer='float32')", "2x2 int64", "1x1 float32");
}

TEST(nodata_and_clamp_keep_every_bit) {
  const poolkit_pooling p = pooling_of(
      "poolkit.max(2, nodata=-9223372036854775806LL, clamp=(9007199254740993, "
      "9223372036854775807))",
      "4x4 int64");
  assert_true(p.nodata == -0x1p63 && p.nodata_int64 == 2);
  assert_true(p.clamp_min == 0x1p53 && p.clamp_min_int64 == 1);
  assert_true(p.clamp_max == 0x1p63 && p.clamp_max_int64 == -1);
  assert_different_layers("poolkit.max(nodata=-9223372036854775807)",
                          "poolkit.max(nodata=-9223372036854775808)");
  assert_different_layers("poolkit.max(clamp=(0, 9223372036854775807))",
                          "poolkit.max(clamp=(0, 9223372036854775806))");
  assert_same_layer("poolkit.max(nodata=-9223372036854775808)",
                    "poolkit.max(nodata=-9.223372036854776e+18)");
  assert_true(pooling_of("poolkit.max(nodata=9.223372036854776e+18)", "4 int64").nodata == 0x1p63);
  assert_text_refused("poolkit.max(clamp=(9007199254740993, 9007199254740992))", "the lower first");
}

TEST(axes_may_be_named_in_any_order) {
  assert_output("poolkit.max(2, axes=0)", "4x6x8", "2x6x8");
  assert_output("poolkit.max((2, 3), axes=(-3, -2))", "4x6x8", "2x2x8");
  assert_output("poolkit.max((2, 4), axes=(1, -3))", "4x6x8", "1x3x8");
  assert_text_refused("poolkit.max(2, axes=(1, 1))", "named only once");
  assert_text_refused("poolkit.max(2, axes=8)", "no input has more than 8 axes");
  assert_input_refused("poolkit.max(2, axes=(2, -1))", "4x6x8", "named only once");
  assert_input_refused("poolkit.max(2, axes=-4)", "4x6x8", "has no axis -4");
}

TEST(axes_need_not_be_adjacent) {
  assert_output("poolkit.max(2, axes=(0, 2, 3))", "4x3x6x8", "2x3x3x4");
  assert_output("poolkit.max((4, 2), axes=(-1, 0))", "4x6x8", "2x6x2");
  assert_output("poolkit.sum(axes=(0, 2, 4), keepdims=False)", "2x3x4x5x6x7", "3x5x7");
  const poolkit_pooling p = pooling_of("poolkit.max((2, 3, 4), axes=(5, 0, 2))", "8x8x8x8x8x8x8");
  assert_true(p.skipped_axes[0] == 1 && p.skipped_axes[1] == 2 && p.trailing_axes == 1);
  assert_true(p.axes[0].window == 3 && p.axes[1].window == 4 && p.axes[2].window == 2);
  assert_int_equal(poolkit_pooled_axis(&p, 7, 1), 2);
  assert_int_equal(poolkit_pooled_axis(&p, 7, 3), -1);
  assert_int_equal(poolkit_pooled_axis(&p, 6, 0), -1);
}

TEST(a_size_may_be_given_for_every_axis) {
  assert_output("poolkit.avg((1, 1, 2, 2, 2))", "2x3x4x6x8", "2x3x2x3x4");
  assert_output("poolkit.avg((2, 1, 2, 2))", "4x3x6x8", "2x3x3x4");
  assert_output("poolkit.avg(1x2x2x1)", "2x6x8x3", "2x3x4x3");
  assert_output("poolkit.avg((1, 1, 1, 1))", "2x6x8x3", "2x6x8x3");
  assert_output("poolkit.avg((1, 1, 3, 3), (2, 1, 1, 1))", "4x3x6x8", "2x3x4x6");
  assert_output("poolkit.avg((1, 1, 3, 3), 2, 'same')", "4x3x6x7", "4x3x3x4");
  assert_output("poolkit.avg((2, 2, 1), axes=(0, 1))", "4x6x3", "2x3x3");
  assert_output("poolkit.avg((1, 2, 1, 3), axes=(0, 3, 2, 1))", "4x6x8x8", "4x2x8x4");
  assert_output("poolkit.avg(output_size=(None, 2, None, 3))", "4x6x8x9", "4x2x8x3");
  assert_output(
      "poolkit.max(3, 1, [[0, 0], [0, 0], [0, 0], [0, 0], [0, 0], [0, 0], [2, 0], [0, 1]])",
      "1x1x1x1x1x2x5x5", "1x1x1x1x1x2x5x4");
  assert_same_layer("poolkit.avg((1, 3, 3, 1), 2, 1)",
                    "poolkit.avg(1x3x3x1, 1x2x2x1, (0, 1, 1, 0))");
  assert_same_layer("poolkit.avg((3, 2), (1, 1, 2, 2), [[1, 0], 1])",
                    "poolkit.avg((1, 1, 3, 2), (1, 1, 2, 2), [0, 0, [1, 0], 1])");
  poolkit_layer *layer = parsed("poolkit.avg((1, 2, 1, 2, 1))");
  assert_true(poolkit_layer_axis_count(layer) == 2 && poolkit_layer_trailing_axes(layer) == 1);
  poolkit_layer_free(layer);

  assert_input_refused("poolkit.avg((1, 1, 2, 2))", "2x3x4x6x8", "has sizes for 4 axes");
  assert_input_refused("poolkit.avg((1, 1, 2, 2))", "4x6x8", "has sizes for 4 axes");
  assert_text_refused("poolkit.avg((1, 2, 2, 2, 2))", "4 axes would be pooled");
  assert_text_refused("poolkit.avg((1, 2, 2, 2), pad=(1, 0, 0, 0))", "4 axes would be pooled");
  assert_text_refused("poolkit.avg(2, axes=(0, 1, 2, 3))", "4 axes would be pooled");
  assert_text_refused("poolkit.avg(axes=(0, 1, 2, 3, 4))", "5 axes would be pooled");
  assert_text_refused("poolkit.avg((2, 2, 2), axes=(0, 1))", "pools axis 2, which axes leaves out");
  assert_text_refused("poolkit.avg(3, (1, 2, 2, 1))", "pools axis 1, which a shorter size leaves");
  assert_text_refused("poolkit.avg((1, 1, 2, 2), (1, 1, 1, 2, 2))", "another size has 5");
  assert_text_refused("poolkit.avg((1, 1, 2, 2), axes=(3, 4))", "has no axis 4");
}

TEST(modes_and_least_counts) {
  assert_output("poolkit.mode_pool(2, nodata=0, min_count=3)", "4x6 uint64", "2x3 uint64");
  assert_output("poolkit.mode()", "4x6 bool", "1x1 bool");
  assert_input_refused("poolkit.mode(2)", "4x6", "needs integers or bool");
  assert_int_equal(pooling_of("poolkit.avg(3, min_count=5)", "4x6").min_count, 5);
  assert_same_layer("poolkit.sum(3, min_count=0)", "poolkit.sum(3)");
  assert_text_refused("poolkit.max(3, min_count=-1)", "min_count is -1");
  // A mask, which comes later, can mark the gaps of integers.
  assert_int_equal(pooling_of("poolkit.max(3, min_count=2)", "4x6 int16").min_count, 2);
}

TEST(sums_of_wide_unsigned_integers_keep_their_range) {
  assert_output("poolkit.sum(2)", "2x2 uint32", "1x1 int64");
  assert_output("poolkit.sum(2)", "2x2 uint64", "1x1 uint64");
  assert_output("poolkit.avg(2)", "2x2 uint32", "1x1 float64");
  assert_input_refused("poolkit.max(2, nodata=-1)", "2x2 uint64", "cannot hold");
  assert_input_refused("poolkit.max(2, nodata=4294967296)", "2x2 uint32", "cannot hold");
  assert_input_refused("poolkit.max(2, clamp=(9223372036854775809, None))", "2x2 int64",
                       "holds no");
}

TEST(each_way_to_size_the_output) {
  assert_output("poolkit.max(3, 2, 1)", "7x8", "4x4");
  assert_output("poolkit.max(2, 1, [[0, 3], -1], dilation=(2, 1))", "7x8", "8x5");
  assert_output("poolkit.max(3, 2, 'same')", "7x8", "4x4");
  assert_output("poolkit.max(1, 3, rounding='ceil')", "5x6", "3x3");
  assert_output("poolkit.max(1, 3, rounding='ceil_inside')", "5x6", "2x2");
  assert_output("poolkit.max(1, 3, rounding='round')", "5x6", "2x3");
  assert_output("poolkit.max(2, output_size=(9, None))", "7x8", "9x4");
  assert_output("poolkit.avg(output_size=(None, 3))", "2x7x8", "2x7x3");
  assert_output("poolkit.avg()", "2x7x8", "2x1x1");
  assert_output("poolkit.sum(axes=1, keepdims=False)", "2x7x8 uint8", "2x8 int64");
  assert_int_equal(pooling_of("poolkit.max(2, pad='same_lower')", "8").axes[0].sizing,
                   POOLKIT_SIZE_SAME_LOWER);
}

TEST(rules_reach_the_pooling) {
  poolkit_pooling p = pooling_of(
      "poolkit.min(2, pad_value=0, empty='zero', nan='skip', nodata=-9999, clamp=(None, 6), "
      "ties='shared', index_scope='sample', index_order='column', infinity_wins=False)",
      "4x4");
  assert_true(p.reduction == POOLKIT_MIN && p.zero_padding && p.empty == POOLKIT_EMPTY_ZERO);
  assert_true(p.nan == POOLKIT_NAN_SKIP && p.has_nodata && p.nodata == -9999);
  assert_true(p.clamp && p.clamp_min == -INFINITY && p.clamp_max == 6);
  assert_true(p.ties == POOLKIT_TIES_SHARED && p.index_scope == POOLKIT_INDEX_SAMPLE);
  assert_true(p.index_column_major && p.infinity_never_wins);
  p = pooling_of("poolkit.avg(2, divisor=3, integer='half_even', empty='signed')", "4x4");
  assert_true(p.divisor == POOLKIT_DIVISOR_FIXED && p.fixed_divisor == 3);
  assert_true(p.integer_average == POOLKIT_INTEGER_HALF_EVEN && p.empty == POOLKIT_EMPTY_SIGNED);
  assert_false(p.zero_padding || p.has_nodata || p.clamp || p.infinity_never_wins);
  p = pooling_of("poolkit.lp(2, p=3, signed=True, mean=True, divisor='window', times_window=True)",
                 "4x4");
  assert_true(p.lp_order == 3 && p.lp_signed && p.lp_mean && p.times_window);
  assert_int_equal(p.divisor, POOLKIT_DIVISOR_WINDOW);
}

TEST(equal_layers_are_normalised) {
  assert_same_layer("poolkit.max((3, 3), pad='valid')", "poolkit.max_pool(x, 3, [3, 3], 0)");
  assert_same_layer("poolkit.max(3, pad=[[1, 1], [2, 2]])", "poolkit.max(3, pad=(1, 2))");
  assert_same_layer("poolkit.max(3, axes=1)", "poolkit.max([3], axes=[1], nan='propagate')");
  assert_same_layer("poolkit.avg(3, nan='skip')", "poolkit.avg(3, nan='gap')");
  assert_same_layer("poolkit.max(3, nodata=0)", "poolkit.max(3, nodata=0.0, nan='gap')");
  assert_same_layer("poolkit.max(3, nodata=np.nan)", "poolkit.max(3, nodata='NaN')");
  assert_same_layer("poolkit.max(3, nodata=-Infinity)", "poolkit.max(3, nodata=float('-inf'))");
  assert_different_layers("poolkit.max(3, nan='skip')", "poolkit.max(3, nan='gap')");
  assert_different_layers("poolkit.max(3)", "poolkit.max((3, 3))");  // only one takes rank 1
}

TEST(case_is_free_and_sizes_may_be_written_with_x) {
  assert_same_layer(
      "PoolKit.AVG(Window=3, pad='SAME', nan=Gap, integer='Half_Even', times_window=FALSE)",
      "poolkit.avg(3, pad='same', nan='gap', integer='half_even')");
  assert_same_layer("poolkit.max(3x2, 2X1, 1 x 0)", "poolkit.max((3, 2), (2, 1), (1, 0))");
  assert_same_layer("poolkit.max('2x3x4')", "poolkit.max([2, 3, 4])");
  assert_same_layer(
      "poolkit.avg(output_size=7\xc3\x97"
      "5)",
      "poolkit.avg(output_size=(7, 5))");
  assert_text_refused("poolkit.max(3x0)", "window is 3x0");
  assert_text_refused("poolkit.max(3x)", "found \"x)\"");
  assert_text_refused("poolkit.max('3x3x')", "window is '3x3x'");
  assert_text_refused("poolkit.max(3x2.5)", "found \".5)\"");
  assert_text_refused("poolkit.max(3, pad=0x1)", "found \"x1)\"");
  assert_text_refused("poolkit.max(3, axes=1x2)", "axes is 1x2");
  assert_text_refused("poolkit.max(3x18446744073709551617)", "found");
  assert_text_refused("torch.MaxPool2d(3x3)", "kernel_size is 3x3");
}

TEST(an_argument_without_effect_is_refused) {
  assert_text_refused("poolkit.max(stride=2)", "stride is 2; it needs a window");
  assert_text_refused("poolkit.max(output_size=2, pad='same')", "pad is 'same'");
  assert_text_refused("poolkit.max(dilation=2)", "dilation is 2");
  assert_text_refused("poolkit.max(rounding='ceil')", "rounding is 'ceil'");
  assert_text_refused("poolkit.max(2, keepdims=False)", "only global pooling");
  assert_text_refused("poolkit.max(2, pad='same', rounding='ceil')", "already sets");
  assert_text_refused("poolkit.lp(2, divisor='window')", "needs mean=True");
  assert_text_refused("poolkit.sum(2, divisor=2)", "there is no argument divisor");
}

TEST(values_are_checked_when_parsing) {
  assert_text_refused("poolkit.max((2, 2), stride=(1, 1, 1))", "window is (2, 2)");
  assert_text_refused("poolkit.max((2, 2, 2, 2))", "at most 3 axes");
  assert_text_refused("poolkit.max(2, pad_value=1)", "None or 0");
  assert_text_refused("poolkit.max(2, clamp=(1, 0))", "the lower first");
  assert_text_refused("poolkit.avg(2, divisor=0)", "finite and not 0");
  assert_text_refused("poolkit.lp(2, p=0)", "p is 0");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(axes_default_to_the_last_ones),
      cmocka_unit_test(a_picture_needs_its_axes_named),
      cmocka_unit_test(an_average_of_wide_integers_is_float64),
      cmocka_unit_test(nodata_and_clamp_keep_every_bit),
      cmocka_unit_test(axes_may_be_named_in_any_order),
      cmocka_unit_test(axes_need_not_be_adjacent),
      cmocka_unit_test(a_size_may_be_given_for_every_axis),
      cmocka_unit_test(modes_and_least_counts),
      cmocka_unit_test(sums_of_wide_unsigned_integers_keep_their_range),
      cmocka_unit_test(each_way_to_size_the_output),
      cmocka_unit_test(rules_reach_the_pooling),
      cmocka_unit_test(equal_layers_are_normalised),
      cmocka_unit_test(case_is_free_and_sizes_may_be_written_with_x),
      cmocka_unit_test(an_argument_without_effect_is_refused),
      cmocka_unit_test(values_are_checked_when_parsing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
