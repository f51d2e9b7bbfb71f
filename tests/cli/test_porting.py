"""explain, translate and diff."""

import json

import pytest
from command import attempt, poolkit, refusal

SAME = "keras.MaxPooling2D(3, 2, 'same')"
PADDED = "torch.MaxPool2d(3, 2, 1)"


def report(*words):
    return json.loads(poolkit(*words, "--json"))


@pytest.mark.parametrize("shape", ["1x112x112x64", "(1, 112, 112, 64)", "[None, 112, 112, 64]"])
def test_explain_gives_the_padding_really_applied(shape):
    found = report("explain", SAME, "--input", shape)
    assert found["output_shape"] == [1, 56, 56, 64]
    assert [(axis["pad_before"], axis["pad_after"]) for axis in found["axes"]] == [(0, 1)] * 2


def test_explain_names_the_defect_that_this_shape_hits():
    layer = "bigdl.SpatialMaxPooling(2, 2, 2, 2).ceil()"
    assert b"ceil mode off" in poolkit("explain", layer, "--input", "1x1x5x4")
    assert b"ceil mode off" not in poolkit("explain", layer, "--input", "1x1x5x5")


def test_keras_same_is_ceil_mode_in_pytorch():
    found = report("translate", SAME, "--to", "torch", "--input", "1x112x112x64")
    assert (found["exact"], found["any_size"], found["axis_order"]) == (True, False, "NCHW")
    assert found["layer"] == "torch.MaxPool2d(kernel_size=3, stride=2, ceil_mode=True)"
    assert any("NaN" in difference for difference in found["differences"])


def test_without_an_equal_layer_there_is_a_recipe():
    found = report("translate", PADDED, "--to", "keras", "--input", "1x64x112x112")
    assert (found["exact"], found["layer"]) == (False, None)
    pad, pool = found["recipe"]
    assert (pad["value"], pad["before"], pad["after"]) == ("-inf", [0, 1, 1, 0], [0, 0, 0, 0])
    assert "padding='valid'" in pool["layer"]


def test_a_recipe_avoids_a_defective_gradient():
    found = report("translate", "torch.AvgPool2d(3, 2, 1)", "--to", "tfjs", "--input", "1x3x8x8")
    assert [step["op"] for step in found["recipe"]] == ["pad", "pool"]
    assert not any("gradient" in difference for difference in found["differences"])


def test_the_neutral_code_is_python():
    found = report("translate", PADDED, "--to", "poolkit", "--input", "1x3x8x8")
    assert found["code"] == f'poolkit.Layer("{found["layer"]}")'


def test_diff_has_the_exit_statuses_of_diff():
    differs = attempt("diff", SAME, PADDED, "--input", "1x112x112x64")
    assert differs.returncode == 1 and b"shifted 1 cell" in differs.stdout
    assert poolkit("diff", SAME, PADDED, "--input", "1x113x113x64").startswith(b"same")
    assert "column" in refusal("diff", SAME, "torch.MaxPool2d(3,,)", "--input", "1x9x9x1", status=2)


def test_an_unknown_dialect_is_refused_with_the_choices():
    assert "tflite" in refusal("translate", SAME, "--to", "caffe", "--input", "1x9x9x1")


@pytest.mark.parametrize(
    "shape", ["[null,null,null,64]", "NxHxWx64", "?x-1x-1x64", "(batch, height, width, 64)"]
)
def test_translate_takes_unknown_sizes(shape):
    def answer(shape):
        return poolkit("translate", SAME, "--to", "torch", "--input", shape)

    assert answer(shape) == answer("(None, None, None, 64)") != answer("1x8x8x64")
    assert "shape" in refusal("explain", SAME, "--input", shape, status=2)
