// Text that is refused, and what the message says.
#include <stdio.h>
#include <string.h>

#include "support.h"

TEST(syntax_errors_point_at_the_column) {
  assert_text_refused("", "column 1: expected a layer such as");
  assert_text_refused("torch.MaxPool2d(3", "column 18: expected ',' or ')', but the text ends");
  assert_text_refused("torch.MaxPool2d([3 3])",
                      "column 20: expected ',' or ']', but found \"3])\"");
  assert_text_refused("torch.MaxPool2d(3,,)", "column 19: expected a value");
  assert_text_refused("torch.MaxPool2d 3", "column 17: expected '('");
  assert_text_refused("torch.MaxPool2d(3) x", "column 20: expected the end of the layer");
  assert_text_refused("torch.MaxPool2d(3).", "expected a method's name");
  assert_text_refused("SpatialMaxPooling[](2, 2)", "expected a type");
  assert_text_refused("SpatialMaxPooling[Float(2, 2)", "expected ']'");
  assert_text_refused("keras.MaxPool2D(name='a\\", "column 22: this string has no closing quote");
  assert_text_refused("torch.MaxPool2d(\n  3,\n  0)", "line 3, column 3: stride is 0");
  assert_text_refused("keras.MaxPool2D(name='\xc3\xa9', !)", "column 27:");
  assert_text_refused("torch.MaxPool2d(\xff\x1b)", "found \"\\xff\\x1b)\"");
}

TEST(nothing_is_evaluated_or_half_read) {
  assert_text_refused("nn.MaxPool2d(k)", "kernel_size is k; it must be an integer");
  assert_text_refused("nn.MaxPool2d((3, size(x)))", "not evaluated");
  assert_text_refused("nn.MaxPool2d(-k)", "not evaluated");
  assert_text_refused("nn.MaxPool2d(3, ceil_mode=-True)", "not evaluated");
  assert_text_refused("nn.MaxPool2d((a=3, b=3))", "not evaluated");
  assert_text_refused("nn.MaxPool2d(2 * 2)", "kernel_size is 2 * 2; it must");
  assert_text_refused("nn.MaxPool2d(0x10)", "found \"x10)\"");
  assert_text_refused("nn.MaxPool2d(6 // k)", "kernel_size is 6 // k;");
  assert_text_refused("nn.MaxPool2d(\n6 // 2\n)", "kernel_size is 6 // 2;");
  assert_text_refused("nn.MaxPool2d(2)(2)", "expected the end");
  assert_text_refused("tf.pool(x, 2, kind, 'same')", "poolingType is kind");
}

TEST(unknown_names_get_the_nearest_one) {
  assert_text_refused("torch.MaxPol2d(3)",
                      "column 7: there is no layer torch.MaxPol2d; did you mean torch.MaxPool2d?");
  assert_text_refused("troch.AvgPool2d(3)", "column 1: there is no layer troch.AvgPool2d");
  assert_text_refused("troch.AvgPool2d(3)", "did you mean torch.AvgPool2d?");
  assert_text_refused("tfjs.max_pool(3)", "did you mean tfjs.maxPool?");
  assert_text_refused("loco.Conv(3)", "loco has AvgPool2D, MaxPool2D");
  assert_text_refused("Dense(3)", "the dialects are torch, keras");
  assert_text_refused("nn.MaxPool2d(kernal_size=3)", "column 14: there is no argument kernal_size");
  assert_text_refused("nn.MaxPool2d(3, pad=1)", "did you mean padding?");
  assert_text_refused("nn.MaxPool2d(3, zzz=1)", "it takes kernel_size, stride, padding");
  assert_text_refused("nn.MaxPool2d(3).ceil()", "there is no method .ceil()");
  assert_text_refused("SpatialMaxPooling(2, 2).setCountIncludePad()", "it has .ceil(), .floor()");
  assert_text_refused("SpatialMaxPooling(2, 2).ceil(false)", ".ceil() takes no arguments");
}

TEST(no_suggestion_leads_to_another_frameworks_numbers) {
  assert_text_refused("nn.AvgPool2D(3, 2, 1)", "MXNet's layer of this name counts its padding");
  assert_text_refused("nn.GlobalAvgPool2D()", "several frameworks have a module nn");
  assert_text_refused("paddle.nn.AvgPool2d(3)", "did you mean paddle.AvgPool2D?");
  assert_text_refused("hk.max_pool(x, (2, 2))", "no dialect has the prefix hk.");
  assert_text_refused("tf.pool(x, 2, 'AVG', 'same')", "it must be 'max' or 'avg'");
  assert_text_refused("torch.AveragePooling2D(2)", "torch has MaxPool1d");
  assert_text_refused("torch.MinPool2d(2)", "torch has MaxPool1d");
  assert_text_refused("torch.AvgPool2dSame(2)", "torch has MaxPool1d");
  assert_text_refused("torch.AvgPool2D(2)", "did you mean torch.AvgPool2d?");
  assert_text_refused("nn.AvgPol2d(2)", "did you mean torch.AvgPool2d or paddle.AvgPool2D? Other");
  assert_text_refused("MaxPool2D(3, 2, 1)", "write loco.MaxPool2D or paddle.MaxPool2D");
}

TEST(a_shared_name_needs_a_dialect) {
  assert_text_refused("AvgPool2d(3, 2, 1)",
                      "torch.AvgPool2d or megengine.AvgPool2d or tinytensor.AvgPool2d");
  assert_text_refused("AvgPool2d(kernel_size=3, stride=2, padding=1)", "ambiguous");
  assert_text_refused("AdaptiveAvgPool2d(7)", "write torch.AdaptiveAvgPool2d or megengine.");
  assert_text_refused("AvgPool2d(3, mode='mean')", "megengine.AvgPool2d: column 19: mode is");
}

TEST(arguments_must_match_the_signature) {
  assert_text_refused("nn.MaxPool2d()", "column 14: the argument kernel_size is missing");
  assert_text_refused("nn.MaxPool2d(3, kernel_size=3)", "kernel_size is given twice");
  assert_text_refused("nn.MaxPool2d(stride=2, 3)", "3 needs its argument's name");
  assert_text_refused("tinytensor.MaxPool2d(3, 2, 1, 1)", "1 is one argument too many");
  assert_text_refused("onnx.MaxPool([2, 2])", "[2, 2] needs its argument's name");
  assert_text_refused("onnx.GlobalMaxPool(p=2)", "it takes none");
}

TEST(values_must_fit_their_parameter) {
  assert_text_refused("nn.MaxPool2d(0)", "kernel_size is 0; it must be an integer of at least 1");
  assert_text_refused("nn.MaxPool2d(2.5)", "kernel_size is 2.5");
  assert_text_refused("nn.MaxPool2d(True)", "kernel_size is True");
  assert_text_refused("nn.MaxPool2d((2, 2, 2))", "or a list of 2");
  assert_text_refused("nn.MaxPool2d((2, None))", "kernel_size is (2, None)");
  assert_text_refused("nn.MaxPool2d(2, padding=-1)", "at least 0");
  assert_text_refused("nn.MaxPool2d(2, ceil_mode=2)", "it must be True or False");
  assert_text_refused("nn.LPPool2d('two', 2)", "it must be a number");
  assert_text_refused("onnx.MaxPool(kernel_shape=2)", "a list of integers of at least 1");
  assert_text_refused("tf.maxPool(2, 1, 'SAME')", "'valid' or 'same'");
  assert_text_refused("tf.maxPool(2, 1, [0, 1, 1, 0])", "4 [before, after] pairs");
  assert_text_refused("poolkit.max(2, clamp=(0, 'a'))", "a pair of numbers");
  assert_text_refused("poolkit.max([1, 1, 1, 1, 1, 1, 1, 1, 1])", "window is [1, 1,");
  assert_text_refused("poolkit.max(1, pad=[[1, 1], 1, 1, 1, 1, 1, 1, 1, 1])", "pad is [[1, 1],");
}

TEST(integers_do_not_wrap) {
  assert_text_refused("poolkit.max(9223372036854775808)", "smaller than 2^63");
  assert_text_refused("poolkit.max([18446744073709551617])", "smaller than 2^63");
  assert_text_refused("poolkit.max(2, pad=-9223372036854775808)", "smaller than 2^63");
  assert_text_refused("poolkit.max(2, nodata=1e999)", "the number 1e999 is too large");
}

static const char *repeated(const char *start, const char *piece, int count, const char *end) {
  static char text[70000];
  size_t length = (size_t)snprintf(text, sizeof text, "%s", start);
  for (int i = 0; i <= count; i++) {
    length += (size_t)snprintf(text + length, sizeof text - length, "%s", i < count ? piece : end);
  }
  return text;
}

TEST(limits_hold_at_their_edges) {
  const char *layer = "keras.MaxPool2D()";
  assert_same_layer(repeated(layer, " ", 65536 - (int)strlen(layer), ""), layer);
  assert_text_refused(repeated(layer, " ", 65537 - (int)strlen(layer), ""), "at most 65536 bytes");
  assert_same_layer(repeated("keras.MaxPool2D(", "(", 15, "2))))))))))))))))"), layer);
  assert_text_refused(repeated("keras.MaxPool2D(", "(", 16, ""), "nest at most 16 deep");
  assert_same_layer(repeated("keras.MaxPool2D(name=[", "0,", 254, "])"), layer);
  assert_text_refused(repeated("keras.MaxPool2D(name=[", "0,", 255, "])"), "at most 256 values");
  assert_text_refused(repeated("keras.MaxPool2D(", "0", 401, ")"), "at most 400 characters");
  assert_text_refused(repeated("SpatialMaxPooling(2, 2)", ".ceil", 33, ""), "at most 32 methods");
  assert_text_refused(repeated("", "a", 60000, "()"), "there is no layer aaa");
}

TEST(every_truncation_is_refused_or_a_layer) {
  const char *whole =
      "(p): x = new poolkit.max(x, [3, 2], pad=((0, 1), 2), /* c */ nodata=-1.e-3, "
      "clamp=(float('-inf'), 6), ties=\xe2\x80\x98last\xe2\x80\x99)";
  poolkit_layer_free(parsed(whole));
  const size_t name_end = (size_t)(strstr(whole, "(x") - whole);
  for (size_t length = 0; length < strlen(whole); length++) {
    char text[200];
    snprintf(text, sizeof text, "%.*s", (int)length, whole);
    if (length != name_end) assert_text_refused(text, "column");
  }
}

TEST(null_arguments_are_refused) {
  poolkit_layer *layer = parsed("poolkit.max(2)"), *other;
  const poolkit_tensor input = tensor_of("4x4");
  poolkit_pooling pooling;
  assert_int_equal(poolkit_layer_parse(NULL, &other, NULL), POOLKIT_REFUSED);
  assert_int_equal(poolkit_layer_parse("poolkit.max(2)", NULL, NULL), POOLKIT_REFUSED);
  assert_int_equal(poolkit_layer_pooling(NULL, &input, &pooling, NULL), POOLKIT_REFUSED);
  assert_int_equal(poolkit_layer_pooling(layer, NULL, &pooling, NULL), POOLKIT_REFUSED);
  assert_int_equal(poolkit_layer_pooling(layer, &input, NULL, NULL), POOLKIT_REFUSED);
  assert_false(poolkit_layer_equal(layer, NULL));
  poolkit_layer_free(layer);
  poolkit_layer_free(NULL);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(syntax_errors_point_at_the_column),
      cmocka_unit_test(nothing_is_evaluated_or_half_read),
      cmocka_unit_test(unknown_names_get_the_nearest_one),
      cmocka_unit_test(no_suggestion_leads_to_another_frameworks_numbers),
      cmocka_unit_test(a_shared_name_needs_a_dialect),
      cmocka_unit_test(arguments_must_match_the_signature),
      cmocka_unit_test(values_must_fit_their_parameter),
      cmocka_unit_test(integers_do_not_wrap),
      cmocka_unit_test(limits_hold_at_their_edges),
      cmocka_unit_test(every_truncation_is_refused_or_a_layer),
      cmocka_unit_test(null_arguments_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
