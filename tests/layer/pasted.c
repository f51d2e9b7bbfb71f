// Layers as porters have them: inside other code, as functions, and as printed data.
#include "support.h"

TEST(pytorchs_functions_are_its_modules) {
  ASSERT_ALL_MEAN("torch.MaxPool2d(3, 2, 1, ceil_mode=True)", "F.max_pool2d(x, 3, 2, 1, 1, True)",
                  "return F.max_pool2d(F.relu(self.conv1(x)), (3, 3), 2, 1, ceil_mode=True)",
                  "torch.nn.functional.max_pool2d(input=a + b, kernel_size=3, stride=2, padding=1, "
                  "ceil_mode=True)",
                  "x = F.relu(F.max_pool2d(x[:, :3, ::2].float(), 3, 2, 1, 1, True), inplace=True)",
                  "torch.max_pool2d(x, 3, 2, 1, 1, True).flatten(1)",
                  "F.max_pool2d(3, 2, 1, 1, True)",
                  "F.max_pool2d_with_indices(x, 3, 2, 1, 1, True)[0]",
                  "pool: \"f32[1, 64, 57, 57]\" = torch.ops.aten.max_pool2d.default(relu, [3, 3], "
                  "[2, 2], [1, 1], [1, 1], True);  relu = None");
  assert_same_layer("y, at = F.max_pool1d(x, 2, None, 0, 1, False, True)",
                    "torch.MaxPool1d(2, return_indices=True)");
  assert_same_layer("F.avg_pool2d(x, kernel_size=3, stride=1, padding=1)",
                    "torch.AvgPool2d(3, 1, 1)");
  assert_same_layer("F.avg_pool3d(x, 3, 1, 1, True, False, 5)",
                    "torch.AvgPool3d(3, 1, 1, True, False, 5)");
  assert_same_layer("F.lp_pool1d(x, 2, 3)", "torch.LPPool1d(2, 3)");
  assert_same_layer("F.adaptive_avg_pool2d(out, (1, 1)).view(out.size(0), -1)",
                    "torch.AdaptiveAvgPool2d(1)");
  assert_same_layer("F.adaptive_max_pool1d(x, 4, True)", "torch.AdaptiveMaxPool1d(4, True)");
  assert_text_refused("F.avg_pool2d(x, x.size()[3])", "kernel_size is x.size()[3]; it must");
  assert_text_refused("F.max_pool2d(x 3, 2)", "expected ',' or ')'");
  assert_text_refused("F.max_pol2d(x, 2)", "did you mean torch.MaxPool2d");
  assert_text_refused("max_pool2d(x, 2)", "ambiguous");
}

TEST(an_argument_shows_whose_functional_it_is) {
  assert_same_layer("F.avg_pool2d(x, 3, 2, 1, exclusive=False)",
                    "paddle.AvgPool2D(3, 2, 1, exclusive=False)");
  assert_same_layer("paddle.nn.functional.avg_pool2d(x, 3, 2, 1)", "paddle.AvgPool2D(3, 2, 1)");
  assert_same_layer("F.avg_pool2d(x, 3, mode='average')", "M.AvgPool2d(3, mode='average')");
}

TEST(a_layer_is_found_inside_other_code) {
  ASSERT_ALL_MEAN("keras.MaxPooling2D(3)", "model.add(layers.MaxPooling2D((3, 3)))",
                  "[Conv2D(32, 3, name='pool(1)'), MaxPooling2D(3), Flatten()]  # MaxPool2D(2)",
                  "x = Conv2D(8, 3)(x)\nx = MaxPooling2D(3)(x)\nx = Flatten()(x)",
                  "MaxPooling2D(3)(pool_block(x[0]), training=False)", "MaxPooling2D(3),\n])",
                  "tf.layers.max_pooling2d(inputs=conv1, pool_size=[3, 3], strides=3)");
  ASSERT_ALL_MEAN("torch.MaxPool2d(2)", "layers += [nn.MaxPool2d(kernel_size=2, stride=2)]",
                  "self.add_module('pool0', nn.MaxPool2d(2))", "('pool0', nn.MaxPool2d(2)),",
                  "self.pools[0] = nn.MaxPool2d(2).to(device)", "{'down': nn.MaxPool2d(2)}",
                  "self.pool: nn.Module = nn.MaxPool2d(2)", "pool_layers.append(nn.MaxPool2d(2))",
                  "self.pool = nn.MaxPool2d(2) if down else nn.Identity()");
  assert_same_layer("model.add(new SpatialMaxPooling[Float](3, 2).ceil())",
                    "SpatialMaxPooling(3, 2, 3, 2).ceil()");
  assert_text_refused(
      "Sequential(\n  (0): ReLU()\n  (1): AvgPool2d(kernel_size=3, stride=1, padding=1)\n  (2): "
      "ReLU()\n)",
      "leaves out count_include_pad");
  assert_text_refused("[nn.MaxPool2d(2), nn.AvgPool2d(2)]",
                      "column 19: nn.AvgPool2d is a second layer");
  assert_text_refused("x.maxPool(2, 2, 'same').avgPool(2, 2, 'same')", "a second layer");
  assert_text_refused("y = -F.max_pool2d(-x, 2)", "part of a calculation");
  assert_text_refused("f(F.avg_pool2d(x, 2) * 4)", "part of a calculation");
  assert_text_refused("model.add(MaxPooling2d(2))", "did you mean keras.MaxPooling2D");
}

TEST(a_name_may_be_any_expression) {
  ASSERT_ALL_MEAN("keras.MaxPooling2D(3, 2)", "MaxPooling2D(3, name=prefix + '_pool', strides=2)",
                  "MaxPooling2D(3, name=f\"{names['a']}, )\", strides=2)",
                  "MaxPooling2D(3, name='block%d_%s' % (i + 1, kind), strides=2)",
                  "MaxPooling2D(3, name='p{}'.format(i // 2), strides=2)",
                  "MaxPooling2D(3, name=name + '_pool' if name is not None else None, strides=2)",
                  "MaxPooling2D(3, name=str(i)[:-1] if i >= 2 else '', strides=2)");
  assert_text_refused("MaxPooling2D(3, name='a' + b strides=2)", "expected ',' or ')'");
}

TEST(keras_configs) {
  ASSERT_ALL_MEAN(
      "keras.AveragePooling2D(3, 2, 'same')",
      "{\"module\": \"keras.layers\", \"class_name\": \"AveragePooling2D\", \"config\": {\"name\": "
      "\"pool\", \"trainable\": true, \"dtype\": {\"module\": \"keras\", \"class_name\": "
      "\"DTypePolicy\", \"config\": {\"name\": \"float32\"}, \"registered_name\": null}, "
      "\"pool_size\": [3, 3], \"padding\": \"same\", \"strides\": [2, 2], \"data_format\": "
      "\"channels_last\"}, \"registered_name\": null, \"inbound_nodes\": [{\"args\": [], "
      "\"kwargs\": {}}]},",
      "{'config': {'pool_size': (3, 3), 'strides': (2, 2), 'padding': 'same'}, 'class_name': "
      "'AveragePooling2D'}",
      "{\"class_name\": \"AvgPool2D\", \"config\": {\"pool_size\": {\"class_name\": \"__tuple__\", "
      "\"items\": [3, 3]}, \"strides\": 2, \"padding\": \"same\"}}");
  assert_same_layer("[{\"class_name\": \"MaxPool2D\", \"config\": {}}]", "keras.MaxPool2D()");
  assert_text_refused("{'name': 'max_pooling2d', 'pool_size': (2, 2)}", "does not say which layer");
  assert_text_refused("{\"class_name\": \"Dense\", \"config\": {}}", "no layer Dense; keras has");
}

TEST(onnx_nodes) {
  ASSERT_ALL_MEAN(
      "onnx.MaxPool(kernel_shape=[3, 2], auto_pad='VALID', ceil_mode=1)",
      "helper.make_node('MaxPool', ['x'], ['y'], kernel_shape=[3, 2], auto_pad='VALID', "
      "ceil_mode=1)",
      "nodes.append(onnx.helper.make_node(op_type=\"MaxPool\", inputs=[x], outputs=[f'{x}_y'], "
      "domain='', kernel_shape=(3, 2), auto_pad='VALID', ceil_mode=True))",
      "%y = MaxPool[auto_pad = 'VALID', ceil_mode = 1, kernel_shape = [3, 2]](%x)",
      "%/pool/MaxPool_output_0 : Float(1, 8, strides=[8, 1], device=cpu) = "
      "onnx::MaxPool[auto_pad=\"VALID\", "
      "ceil_mode=1, kernel_shape=[3, 2], onnx_name=\"/pool/MaxPool\"](%/relu/Relu_output_0), "
      "scope: "
      "Net::/torch.nn.modules.pooling.MaxPool2d::pool # functional.py:796:0",
      "[pool] y = MaxPool <auto_pad: string = \"VALID\", ceil_mode: int = 1, kernel_shape: ints = "
      "[3, 2]> (x)",
      "%\"y\"<FLOAT,[1,8]> \xe2\xac\x85\xef\xb8\x8f ::MaxPool(%\"x\") {auto_pad='VALID', "
      "ceil_mode=True, kernel_shape=(3, 2)}",
      "y = op.MaxPool(x, kernel_shape=[3, 2], auto_pad='VALID', ceil_mode=1)",
      "input: \"x\"\noutput: \"y\"\nname: \"pool\"\nop_type: \"MaxPool\"\nattribute {\n  name: "
      "\"auto_pad\"\n  s: "
      "\"VALID\"\n  type: STRING\n}\nattribute {\n  name: \"ceil_mode\"\n  i: 1\n  type: "
      "INT\n}\nattribute {\n  "
      "name: \"kernel_shape\"\n  ints: 3\n  ints: 2\n  type: INTS\n}\n",
      "node { op_type: 'MaxPool' attribute { name: 'kernel_shape' ints: [3, 2] } attribute { name: "
      "'ceil_mode' i: 1 } attribute { s: 'VALID' name: 'auto_pad' } }");
  ASSERT_ALL_MEAN("onnx.GlobalAveragePool", "%y = GlobalAveragePool(%x)",
                  "y = GlobalAveragePool (x)",
                  "make_node('GlobalAveragePool', ['x'], ['y'], 'name')");
  assert_text_refused("make_node(op, ['x'], ['y'])", "op_type in quotes");
  assert_text_refused("make_node('MaxPool', ['x'], ['y'], domain='com.microsoft')",
                      "the domain is");
  assert_text_refused("op_type: 'MaxPool' attribute { name: 'kernel_shape' ints: 0 }",
                      "kernel_shape is ints: 0");
  assert_text_refused("op_type: 'MaxPool' attribute { ints: 2 }", "no name");
  assert_text_refused("op_type: 'MaxPool' attribute { name: 'pads'", "expected '}'");
}

TEST(tensorflow_js_layers_and_chains) {
  ASSERT_ALL_MEAN(
      "keras.MaxPooling2D(3, 2, 'same', 'channels_first')",
      "model.add(tf.layers.maxPooling2d({poolSize: [3, 3], strides: [2, 2], padding: 'same', "
      "dataFormat: 'channelsFirst'}));",
      "const y = tf.layers.maxPool2d({\n  poolSize: 3, // size\n  strides: 2, \"padding\": 'same', "
      "dataFormat: 'channelsFirst', name: `p${i}`, inputShape: [1, 8, 8],\n}).apply(x);");
  assert_same_layer("tf.layers.globalAveragePooling2d({})", "keras.GlobalAveragePooling2D()");
  ASSERT_ALL_MEAN(
      "tfjs.maxPool(2, 1, 'same')", "x.maxPool([2, 2], 1, 'same')",
      "const y = x.conv2d(w, 1, 'same').relu()\n  .maxPool(2, 1, 'same').reshape([-1, n * 2]);",
      ".maxPool(2, 1, 'same')", "tf.maxPool(x as tf.Tensor4D, 2, 1, 'same')",
      "tf.tidy(() => tf.maxPool(tf.add(a, b), 2, 1, 'same').relu())");
  assert_text_refused("self.pool(x)", "no dialect has the prefix self.");
}

TEST(tensorflow_paddle_and_flax) {
  ASSERT_ALL_MEAN(
      "tf.nn.max_pool(ksize=(3, 3), strides=2, padding='SAME')",
      "tf.nn.max_pool(h, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding='SAME', name='p')",
      "tf.compat.v1.nn.max_pool(value=x, ksize=[1, 3, 3, 1], strides=2, padding='SAME')",
      "tf.nn.max_pool(x, 3, 2, 'SAME', 'NHWC')");
  assert_output("tf.nn.avg_pool(x, [1, 2, 1], 1, 'VALID')", "1x5x2", "1x4x2");
  assert_output("tf.nn.avg_pool(x, [1, 2, 1], 1, 'VALID')", "1x5x5x5x2", "1x5x4x5x2");
  assert_text_refused("tf.nn.max_pool(x, [1, 1, 1, 2], [1, 1, 1, 2], 'VALID')",
                      "1 for the batch and the channels");
  ASSERT_ALL_MEAN("paddle.AvgPool2D(3, 2, 1)",
                  "self.pool = nn.AvgPool2D(kernel_size=3, stride=2, padding=1)",
                  "paddle.nn.AvgPool2D(3, 2, [1, 1, 1, 1])",
                  "nn.AvgPool2D(3, 2, [[0, 0], [0, 0], [1, 1], [1, 1]], exclusive=True)");
  assert_same_layer("nn.MaxPool2D(3, 2, 1)", "paddle.MaxPool2D(3, 2, 1)");
  assert_same_layer("MaxPool1D(2)", "keras.MaxPooling1D(2)");
  assert_text_refused("(pool): AvgPool2D(kernel_size=3, stride=2, padding=1)",
                      "leaves out exclusive");
  assert_output("(pool): MaxPool2D(kernel_size=3, stride=2, padding=1)", "1x1x7x7", "1x1x4x4");
  assert_input_refused("(pool): MaxPool2D(kernel_size=3, stride=2, padding=1)", "1x1x8x8",
                       "leaves out ceil_mode");
  assert_input_refused("paddle.AvgPool2D(2, 2, 1, divisor_override=8)", "1x1x4x4",
                       "multiply the result by 0.5");
  ASSERT_ALL_MEAN("flax.avg_pool((2, 2), (2, 2))",
                  "x = nn.avg_pool(x, window_shape=(2, 2), strides=(2, 2))",
                  "nnx.avg_pool(nnx.relu(x), (2, 2), (2, 2), 'valid')");
}

TEST(other_frameworks_get_no_suggestion) {
  static const char *const texts[][2] = {
      {"layer { type: \"Pooling\" pooling_param { pool: MAX kernel_size: 3 stride: 2 } }", "Caffe"},
      {"n.pool1 = L.Pooling(n.conv1, kernel_size=2, stride=2, pool=P.Pooling.MAX)", "Caffe"},
      {"[maxpool]\nsize=2\nstride=2", "Darknet"},
      {"mx.sym.Pooling(data=x, pool_type='max', kernel=(2, 2))", "MXNet"},
      {"net.add(nn.MaxPool2D(pool_size=2, strides=2))", "MXNet"},
      {"nn.AvgPool2D(3, strides=2)", "MXNet"},
      {"nn.AvgPool2D(3, 2, 1, count_include_pad=False)", "MXNet"},
      {"Pooling pool1 1 1 conv1 pool1 0=0 1=3 2=2", "ncnn"}};
  for (size_t i = 0; i < COUNT(texts); i++) assert_text_refused(texts[i][0], texts[i][1]);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(pytorchs_functions_are_its_modules),
      cmocka_unit_test(an_argument_shows_whose_functional_it_is),
      cmocka_unit_test(a_layer_is_found_inside_other_code),
      cmocka_unit_test(a_name_may_be_any_expression),
      cmocka_unit_test(keras_configs),
      cmocka_unit_test(onnx_nodes),
      cmocka_unit_test(tensorflow_js_layers_and_chains),
      cmocka_unit_test(tensorflow_paddle_and_flax),
      cmocka_unit_test(other_frameworks_get_no_suggestion),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
