// What recorded cases cannot show: the wording of refusals, lifted ones, and extreme sizes.
#include <stdio.h>

#include "support.h"

TEST(refusals_name_the_frameworks_own_argument) {
  assert_text_refused("torch.MaxPool2d(3, padding=2)",
                      "torch.MaxPool2d: padding is 2; it must be at most half of kernel_size");
  assert_text_refused("torch.AvgPool2d(2, divisor_override=0)", "divisor_override is 0");
  assert_text_refused("torch.LPPool2d(0, 2)", "norm_type is 0");
  assert_text_refused("torch.MaxPool2d(2, 2147483648)", "stride is 2147483648");
  assert_text_refused("onnx.MaxPool(kernel_shape=[2, 2], pads=[1, 1])", "length must be 4");
  assert_text_refused("onnx.MaxPool(kernel_shape=[2, 2, 2, 2])", "at most 3 axes");
  assert_text_refused("onnx.MaxPool(kernel_shape=[2], pads=[1, 0], auto_pad='VALID')", "auto_pad");
  assert_text_refused("tf.avgPool(2, 1, 'same', 'ceil')", "dimRoundingMode is 'ceil'");
  assert_text_refused("tf.pool(2, 'max', 'same', 2, 2)", "strides is 2");
  assert_text_refused("bigdl.SpatialAveragePooling(0, 2)", "kW is 0");
  assert_text_refused("bigdl.SpatialMaxPooling(2, 2, padH=2)", "padH is 2");
  assert_text_refused("loco.AvgPool2D()", "convention is 'Unknown'");
  assert_input_refused("torch.MaxPool1d(5, 4)", "1x2x3",
                       "shape 1x2x3 with kernel_size=5, stride=4");
  assert_input_refused("torch.AvgPool3d(3, 1, 1)", "1x2x4x4", "kernel_size is 3");
  assert_input_refused("tinytensor.MaxPool2d(6, 1, 1)", "1x1x5x4", "kernel_size is 6");
  assert_input_refused("M.AdaptiveMaxPool2d(5)", "1x1x4x8", "oshp is 5");
  assert_input_refused("M.MaxPool2d(2, 1, 2)", "1x1x4x8", "padding=2: axis 2: window 0 holds none");
  assert_input_refused("tf.avgPool(9, 1, 'valid')", "4x4x1", "filterSize=9");
  assert_input_refused("SpatialAveragePooling(1, 1, 1, 1, 1, 0)", "1x0x4",
                       "cannot pool shape 1x0x4");
  assert_input_refused("SpatialAveragePooling(1, 1, 9, 1, 0, 1)", "1x4x0", "kW=1");
}

TEST(ranks_and_types_are_checked) {
  assert_input_refused("torch.MaxPool2d(2)", "4x4", "NCHW, of rank 4, or the same without N");
  assert_input_refused("keras.MaxPool1D()", "4x4", "NLC, of rank 3");
  assert_input_refused("onnx.GlobalMaxPool()", "4x4", "N, C and 1 to 3 axes");
  assert_input_refused("torch.MaxPool2d(2)", "1x0x4x4", "axis 1 must not be empty");
  assert_input_refused("tf.avgPool(2, 2, 'same')", "4x4x1 int32", "int32");
  assert_input_refused("tinytensor.AvgPool2d(2, 2, 0)", "1x1x4x4 bool", "bool");
  assert_input_refused("torch.MaxPool2d(2)", "1x1x-4x4", "1x1x-4x4");
}

TEST(some_layers_turn_integers_into_floats) {
  assert_output("torch.LPPool1d(2, 2)", "1x4 uint8", "1x2 float32");
  assert_output("torch.LPPool1d(inf, 2)", "1x4 int64", "1x2 float32");
  assert_output("keras.GlobalAveragePooling1D()", "1x4x3 int32", "1x3 float32");
}

TEST(a_quantized_activation_needs_its_scale) {
  const char *relu6 = "tflite.MaxPool2D(2, 2, 2, 2, 'VALID', 'RELU6', scale=0.05, zero_point=-10)";
  poolkit_pooling p = pooling_of(relu6, "1x2x2x1 int8");
  assert_true(p.clamp && p.clamp_min == -10 && p.clamp_max == 110);
  p = pooling_of(relu6, "1x2x2x1");
  assert_true(p.clamp && p.clamp_min == 0 && p.clamp_max == 6);
  assert_input_refused(relu6, "1x2x2x1 uint8", "zero_point is -10");
  assert_input_refused("tflite.AveragePool2D(2, 2, 2, 2, 'SAME', 'RELU')", "1x2x2x1 int16",
                       "scale");
  assert_input_refused("tflite.MaxPool2D(2, 2, 2, 2, 'SAME', 'RELU', 0.5)", "1x2x2x1 int8",
                       "zero_point");
  assert_input_refused("tflite.MaxPool2D(2, 2, 2, 2, 'SAME', 'RELU', 0, 0)", "1x2x2x1 int8",
                       "scale");
  assert_text_refused("tflite.MaxPool2D(2, 2, 2, 2, 'SAME', scale=-1)", "scale is -1");
  assert_text_refused("tflite.MaxPool2D(2, 2, 2, 2, 'SAME', scale=nan)", "scale is");
  assert_output("tflite.MaxPool2D(2, 2, 2, 2, 'SAME')", "1x2x2x1 int8", "1x1x1x1 int8");
  assert_output("tflite.MaxPool2D(2, 2, 2, 2, 'SAME', 'RELU6', 1e-44, 0)", "1x2x2x1 int8",
                "1x1x1x1 int8");
}

TEST(plain_gaps_are_lifted) {
  assert_output("tinytensor.MaxPool2d(2, 2, 0)", "1x1x4x6 bool", "1x1x2x3 bool");
  assert_output("megengine.MaxPool2d(2)", "3x4x6 uint16", "3x2x3 uint16");
  assert_output("megengine.AvgPool2d(2)", "1x3x4x6 int32", "1x3x2x3 int32");
  assert_output("torch.AvgPool3d(2)", "1x2x4x6 uint8", "1x1x2x3 uint8");
  assert_output("loco.AvgPool2D(2, 2, convention='Full')", "1x5x7x1 float16", "1x2x3x1 float16");
  assert_int_equal(pooling_of("loco.AvgPool2D(2, convention='Full')", "1x5x7x1").divisor,
                   POOLKIT_DIVISOR_WINDOW);
}

TEST(shape_defects_are_not_copied) {
  assert_output("tf.maxPool([3, 2], [1, 2], 1)", "1x6x8x1", "1x6x5x1");
  assert_output("onnx.MaxPool(kernel_shape=[3], dilations=[2], auto_pad='SAME_UPPER')", "1x1x7",
                "1x1x7");
  assert_int_equal(pooling_of("tf.maxPool3d(1, 4, 'same')", "4x4x4x1").axes[0].sizing,
                   POOLKIT_SIZE_SAME);
}

TEST(an_output_may_be_empty_where_the_framework_allows_it) {
  assert_output("onnx.MaxPool(kernel_shape=[8], strides=[2])", "1x1x7", "1x1x0");
  assert_input_refused("onnx.MaxPool(kernel_shape=[10], strides=[2])", "1x1x7", "kernel_shape");
  assert_output("tflite.MaxPool2D(99, 2, 1, 1, 'VALID')", "1x4x4x1", "1x0x3x1");
  assert_output("tflite.MaxPool2D(2, 99, 1, 1, 'VALID')", "1x4x4x1", "1x0x0x1");
  assert_output("tf.maxPool([7, 2], 2, 0)", "4x4x1", "0x2x1");
  assert_input_refused("tf.maxPool([7, 2], 2, 0, 'floor')", "4x4x1", "filterSize=[7, 2]");
}

// Every size in every position: the answer is a pooling that can be sized, or a refusal.
TEST(extreme_sizes_never_overflow) {
  static const char *const layers[] = {
      "torch.MaxPool1d(%s, %s, %s, 3, ceil_mode=True)",
      "torch.AdaptiveAvgPool3d([%s, %s, %s])",
      "onnx.MaxPool(kernel_shape=[%s, 2], dilations=[%s, 1], pads=[1, 1, %s, 1], ceil_mode=1)",
      "keras.AvgPool3D([%s, 1, 1], [%s, %s, 1])",
      "tflite.L2Pool2D(%s, %s, %s, 1, 'SAME')",
      "tf.maxPool(%s, %s, %s, 'round')",
      "tf.pool(%s, 'avg', 'same', [%s, %s])",
      "M.AvgPool2d(%s, %s, %s)",
      "SpatialMaxPooling(%s, 2, %s, 1, %s).ceil()",
      "SpatialAveragePooling(%s, 2, %s, 1, %s)",
      "tinytensor.MinPool2d(%s, %s, %s)",
      "loco.AvgPool2D(%s, %s, %s, 'Valid')",
      "poolkit.sum(%s, axes=%s, pad=%s)",
  };
  static const char *const sizes[] = {
      "1", "3", "2305843009213693952", "9223372036854775807", "-1", "-9223372036854775807"};
  const size_t n = COUNT(sizes);
  const poolkit_tensor inputs[] = {tensor_of("2x5x6"), tensor_of("2x5x6x7"),
                                   tensor_of("2x5x6x7x3")};
  for (size_t l = 0; l < COUNT(layers); l++) {
    int accepted = 0;
    for (size_t i = 0; i < n * n * n; i++) {
      char text[256];
      snprintf(text, sizeof text, layers[l], sizes[i % n], sizes[i / n % n], sizes[i / n / n]);
      poolkit_layer *layer;
      if (poolkit_layer_parse(text, &layer, NULL) != POOLKIT_OK) continue;
      assert_same_layer(text, poolkit_layer_text(layer));
      for (size_t k = 0; k < COUNT(inputs); k++) {
        poolkit_pooling pooling;
        poolkit_tensor output;
        if (poolkit_layer_pooling(layer, &inputs[k], &pooling, NULL) != POOLKIT_OK) continue;
        assert_int_equal(poolkit_pooling_output(&pooling, &inputs[k], &output, NULL), POOLKIT_OK);
        accepted++;
      }
      poolkit_layer_free(layer);
    }
    if (accepted == 0) fail_msg("%s was never accepted", layers[l]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(refusals_name_the_frameworks_own_argument),
      cmocka_unit_test(ranks_and_types_are_checked),
      cmocka_unit_test(some_layers_turn_integers_into_floats),
      cmocka_unit_test(a_quantized_activation_needs_its_scale),
      cmocka_unit_test(plain_gaps_are_lifted),
      cmocka_unit_test(shape_defects_are_not_copied),
      cmocka_unit_test(an_output_may_be_empty_where_the_framework_allows_it),
      cmocka_unit_test(extreme_sizes_never_overflow),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
