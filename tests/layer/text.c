// The spellings that layer text accepts, and the text that a layer prints.
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "support.h"

static void assert_prints(const char *text, const char *name, const char *arguments) {
  poolkit_layer *layer = parsed(text);
  char expected[512];
  snprintf(expected, sizeof expected, "%s%s", name, arguments);
  assert_string_equal(poolkit_layer_name(layer), name);
  assert_string_equal(poolkit_layer_text(layer), expected);
  poolkit_layer_free(layer);
  assert_same_layer(text, expected);
}

TEST(canonical_text_names_every_argument_in_the_frameworks_notation) {
  assert_prints("nn.MaxPool2d((3, 2), padding=[1, 1])", "torch.MaxPool2d",
                "(kernel_size=(3, 2), stride=(3, 2), padding=1, dilation=1, return_indices=False, "
                "ceil_mode=False)");
  assert_prints("tf.avgPool([3, 2], 2, 'same')", "tfjs.avgPool",
                "(filterSize=[3, 2], strides=2, pad='same', dimRoundingMode=null)");
  assert_prints("onnx.LpPool(kernel_shape=(3,), auto_pad='VALID')", "onnx.LpPool",
                "(kernel_shape=[3], strides=[1], pads=None, dilations=[1], auto_pad='VALID', "
                "ceil_mode=0, p=2)");
  assert_prints("SpatialMaxPooling(3, 2).ceil()", "bigdl.SpatialMaxPooling",
                "(kW=3, kH=2, dW=1, dH=1, padW=0, padH=0, format='NCHW').ceil()");
  assert_prints("AdaptiveAvgPool2d([None, None])", "torch.AdaptiveAvgPool2d",
                "(output_size=(None, None))");
  assert_prints("onnx.GlobalMaxPool", "onnx.GlobalMaxPool", "()");
}

TEST(pytorch_as_people_paste_it) {
  ASSERT_ALL_MEAN(
      "torch.MaxPool2d(3, 2, 1)", "nn.MaxPool2d(3, 2, 1)", "torch.nn.MaxPool2d(3, 2, 1),",
      "MaxPool2d(kernel_size=3, stride=2, padding=1, dilation=1, ceil_mode=False)",
      "  (maxpool): MaxPool2d(kernel_size=3, stride=2, padding=1, dilation=1, ceil_mode=False)\n",
      "(3): MaxPool2d(kernel_size=(3, 3), stride=(2, 2), padding=(1, 1), dilation=(1, 1))",
      "self.pool = nn.MaxPool2d(\r\n\tkernel_size=3,  # it's (3, 3)\r\n\tstride=2, padding=1,\r\n)",
      "nn.MaxPool2d(padding = 1, stride = (2,), \\\n kernel_size = (3))  # halves",
      "\xef\xbb\xbfnn.MaxPool2d(3,\xc2\xa0+2, 1L, ceil_mode=0)");
  ASSERT_ALL_MEAN("torch.AvgPool2d(2)", "torch.AvgPool2d([2, 2], 2)", "torch.AvgPool2d(2, ())",
                  "self.pool = AvgPool2d(kernel_size=2, stride=2, padding=0)",
                  "nn.AvgPool2d(kernel_size=2, stride=2, padding=0)",
                  "AvgPool2d(2, count_include_pad=True)");
  assert_same_layer("(0-2): 3 x LPPool2d(norm_type=2, kernel_size=3, stride=None, ceil_mode=True)",
                    "torch.LPPool2d(2, 3, ceil_mode=True)");
  assert_same_layer("AdaptiveAvgPool2d(output_size=(1, 1))", "torch.AdaptiveAvgPool2d(1)");
  assert_same_layer("LPPool1d(norm_type=2.0, kernel_size=1_000)", "torch.LPPool1d(2, 1e3)");
}

TEST(a_printed_line_is_refused_where_what_it_hides_matters) {
  assert_text_refused("(1): AvgPool2d(kernel_size=3, stride=1, padding=1)",
                      "write torch.AvgPool2d(kernel_size=3, stride=1, padding=1, ceil_mode=False, "
                      "count_include_pad=True, divisor_override=None)");
  assert_text_refused("AvgPool1d(kernel_size=(3,), stride=(2,), padding=(1,))",
                      "count_include_pad");
  assert_text_refused("AvgPool3d(kernel_size=3, stride=1, padding=(0, 0, 1))", "count_include_pad");
  assert_text_refused("(p): M.AvgPool2d(kernel_size=3, stride=1, padding=1)", "leaves out mode");
  assert_text_refused("(3): SpatialMaxPooling[5d2f8a1c](3, 3, 2, 2, 0, 0)", ".ceil()");
  assert_text_refused("SpatialAveragePooling[pool5/7x7](7, 7, 1, 1, 0, 0)", "countIncludePad=true");
  assert_same_layer("(3): SpatialMaxPooling[p](3, 3, 2, 2, 0, 0).floor()",
                    "SpatialMaxPooling[T](3, 3, 2, 2, 0, 0)");
  assert_same_layer("(p): AvgPool2d(kernel_size=7, stride=1, padding=0)", "nn.AvgPool2d(7, 1)");
  assert_same_layer("(p): AvgPool2d(kernel_size=1, stride=2, padding=0)", "nn.AvgPool2d(1, 2)");

  const char *halves = "(pool): AvgPool2d(kernel_size=2, stride=2, padding=0)";
  ASSERT_ALL_MEAN(halves, "AvgPool2d(kernel_size=2, stride=2, padding=0)",
                  "torch.AvgPool2d(2, ceil_mode='unknown')");
  assert_different_layers(halves, "torch.AvgPool2d(2)");
  assert_output(halves, "1x1x4x6", "1x1x2x3");
  assert_input_refused(halves, "1x1x4x7", "leaves out ceil_mode");
  assert_input_refused(halves, "1x1x1x6", "ceil_mode=False");
  assert_output("AvgPool1d(kernel_size=(2,), stride=(4,), padding=(0,))", "1x8", "1x2");
}

TEST(keras_as_people_paste_it) {
  ASSERT_ALL_MEAN("keras.MaxPooling2D(3, 2, 'same')",
                  "tf.keras.layers.MaxPool2D((3, 3), strides=(2, 2), padding=\"SAME\")",
                  "x = layers.MaxPooling2D(3, strides=2, padding='same', name='pool(1)')(x)",
                  "MaxPool2D(3, 2, padding=\xe2\x80\x98same\xe2\x80\x99, dtype=tf.float32),",
                  "MaxPooling2D(3, 2, \xe2\x80\x9dsame\xe2\x80\x9d, input_shape=(None, 28, 1))",
                  "keras.layers.MaxPooling2D(3, 2, same, None, name=f(\"a\\\"b\")[0])");
  assert_same_layer("GlobalAvgPool2D()", "keras.GlobalAveragePooling2D('channels_last', False)");
  assert_same_layer("keras.MaxPool3D()", "keras.MaxPooling3D(2, 2)");
}

TEST(javascript_as_people_paste_it) {
  ASSERT_ALL_MEAN("tfjs.avgPool(3, 2, 'same')", "tf.avgPool(x, [3, 3], [2, 2], 'same');",
                  "const y = tf.avgPool(this.input.toFloat(), 3 /* size */, 2.0, `same`); // done",
                  "tf.avgPool(x,\n  3, // 3x3\n  2 // stride\n, 'same', undefined)",
                  "avgPool(x=image, filterSize=3, strides=2, pad='same')");
  assert_same_layer("tf.pool(x, 2, 'max', 0, undefined, null)", "tfjs.pool(2, 'max', 'valid')");
  assert_same_layer("tf.maxPool(x, 2, 1, \xe2\x88\x92 1)", "tfjs.maxPool(2, 1, -1)");
}

TEST(bigdl_as_people_paste_it) {
  ASSERT_ALL_MEAN(
      "bigdl.SpatialAveragePooling(3, 2, 1, 1, ceilMode=true, countIncludePad=false, "
      "format='NHWC')",
      "new SpatialAveragePooling[Float](3, 2, format = DataFormat.NHWC).ceil()"
      ".setCountExcludePad()",
      "val p = nn.SpatialAveragePooling(kW = 3, 2, format = NHWC)\n  .floor().ceil"
      ".setCountIncludePad().setCountExcludePad().setName(\"pool\")",
      "SpatialAveragePooling(kw=3, kh=2, ceil_mode=True, count_include_pad=False, format=\"NHWC\", "
      "bigdl_type='float')");
  assert_same_layer("new SpatialMaxPooling[Float](3, 2)", "bigdl.SpatialMaxPooling(3, 2, 3, 2)");
  assert_same_layer("SpatialMaxPooling(3, 2)", "new SpatialMaxPooling(3, 2, 1, 1)");
  assert_same_layer("SpatialMaxPooling(3, 2, to_ceil=True)", "SpatialMaxPooling(3, 2).ceil()");
}

TEST(other_frameworks_as_people_paste_them) {
  ASSERT_ALL_MEAN("megengine.AvgPool2d(2, mode='average')", "M.AvgPool2d(2, 0, mode='AVERAGE')",
                  "(pool): AvgPool2d(kernel_size=2, stride=2, padding=0, mode=average)");
  assert_same_layer("(p): MaxPool2d(kernel_size=3, stride=2, padding=1)", "M.MaxPool2d(3, 2, 1)");
  assert_same_layer("loco::AvgPool2D({2, 2}, convention=Convention::Full)",
                    "loco.AvgPool2D(2, 1, 0, 'Full')");
  assert_same_layer("MinPool2d(3, 2, 1)", "tinytensor::nn::MinPool2d(3, 2, 1)");
  assert_same_layer("AVERAGE_POOL_2D(2, 2, 1, 1, Padding.SAME)",
                    "tflite.AveragePool2D(2, 2, 1, 1, 'SAME', 'NONE')");
  assert_same_layer("MaxPool(kernel_shape=[2], auto_pad=b'VALID', pads=[0, 0], name='n')",
                    "onnx.MaxPool(kernel_shape=[2], strides=[1], auto_pad='VALID')");
}

TEST(layers_differ_by_name_and_by_each_argument) {
  assert_different_layers("torch.MaxPool2d(3, 2, 1)", "megengine.MaxPool2d(3, 2, 1)");
  assert_different_layers("torch.MaxPool2d((3, 2))", "torch.MaxPool2d((2, 3))");
  assert_different_layers("torch.MaxPool2d(3)", "torch.MaxPool2d(3, ceil_mode=True)");
  assert_different_layers("SpatialMaxPooling(3, 2)", "SpatialMaxPooling(3, 2).ceil()");
  assert_different_layers("torch.LPPool1d(0.1, 2)", "torch.LPPool1d(0.10000000000000002, 2)");
  assert_different_layers("poolkit.max(2, nodata=18446744073709551614)",
                          "poolkit.max(2, nodata=18446744073709551615)");
  assert_different_layers("torch.MaxPool1d(9223372036854775807)",
                          "torch.MaxPool1d(9223372036854775806)");
}

TEST(numbers_have_a_point_in_any_locale) {
  if (!setlocale(LC_NUMERIC, "comma") && !setlocale(LC_NUMERIC, "de_DE.UTF-8")) skip();
  assert_string_equal(localeconv()->decimal_point, ",");
  assert_prints("torch.LPPool1d(1.5, 2)", "torch.LPPool1d",
                "(norm_type=1.5, kernel_size=2, stride=2, ceil_mode=False)");
  assert_true(pooling_of("torch.LPPool1d(.25e1, 2)", "1x4").lp_order == 2.5);
  setlocale(LC_NUMERIC, "C");
}

// With its defaults, each signature is layer text that lacks only the required values.
TEST(signatures_list_every_layer) {
  char signature[512];
  size_t count = 0, complete = 0;
  for (size_t length; (length = poolkit_layer_signature(count, signature, sizeof signature));) {
    assert_int_equal(length, strlen(signature));
    assert_int_equal(poolkit_layer_signature(count++, NULL, 0), length);
    poolkit_layer *layer;
    const bool parses = poolkit_layer_parse(signature, &layer, NULL) == POOLKIT_OK;
    if (parses) {
      *strchr(signature, '(') = '\0';
      assert_same_layer(poolkit_layer_text(layer), signature);
    }
    complete += parses;
    poolkit_layer_free(layer);
  }
  assert_int_equal(count, 85);
  assert_int_equal(complete, 21);
  assert_string_equal(signature, "");
  poolkit_layer_signature(3, signature, sizeof signature);
  assert_string_equal(signature,
                      "torch.AvgPool1d(kernel_size, stride=None, padding=0, ceil_mode=False, "
                      "count_include_pad=True)");
  poolkit_layer_signature(3, signature, 6);
  assert_string_equal(signature, "torch");
}

TEST(a_layer_says_which_axes_it_pools) {
  static const struct {
    const char *text;
    int count, trailing;
  } cases[] = {{"torch.MaxPool3d(2)", 3, 0},
               {"keras.MaxPool1D()", 1, 1},
               {"keras.MaxPool2D(data_format='channels_first')", 2, 0},
               {"SpatialMaxPooling(2, 2, format='NHWC')", 2, 1},
               {"onnx.MaxPool(kernel_shape=[2])", 1, 0},
               {"onnx.GlobalMaxPool()", -1, 0},
               {"poolkit.max(2)", -1, -1},
               {"poolkit.max(2, (1, 1, 1))", 3, -1},
               {"poolkit.max(2, axes=(-3, -2))", 2, 1},
               {"poolkit.max(2, axes=(1, -2))", 2, -2},
               {"poolkit.max(2, axes=0)", 1, -2}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    poolkit_layer *layer = parsed(cases[i].text);
    assert_int_equal(poolkit_layer_axis_count(layer), cases[i].count);
    assert_int_equal(poolkit_layer_trailing_axes(layer), cases[i].trailing);
    poolkit_layer_free(layer);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(canonical_text_names_every_argument_in_the_frameworks_notation),
      cmocka_unit_test(pytorch_as_people_paste_it),
      cmocka_unit_test(a_printed_line_is_refused_where_what_it_hides_matters),
      cmocka_unit_test(keras_as_people_paste_it),
      cmocka_unit_test(javascript_as_people_paste_it),
      cmocka_unit_test(bigdl_as_people_paste_it),
      cmocka_unit_test(other_frameworks_as_people_paste_them),
      cmocka_unit_test(layers_differ_by_name_and_by_each_argument),
      cmocka_unit_test(numbers_have_a_point_in_any_locale),
      cmocka_unit_test(signatures_list_every_layer),
      cmocka_unit_test(a_layer_says_which_axes_it_pools),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
