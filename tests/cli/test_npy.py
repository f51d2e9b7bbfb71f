import io
import struct
from pathlib import Path

import numpy as np
import pytest
from command import COPY, assert_same, noise, pool, poolkit, refusal, taps

FLOATS = ["float16", "float32", "float64"]
TYPES = [*FLOATS, "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool"]


def saved(x, save=np.save):
    file = io.BytesIO()
    save(file, x)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode() + data


def of_shape(shape):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


def test_megengine_average():
    layer = 'megengine.AvgPool2d(kernel_size=2, stride=2, padding=[1,0], mode="average")'
    y = pool(layer, np.arange(12, dtype=np.float32).reshape(1, 1, 3, 4))
    assert_same(y, np.float32([[[[0.25, 1.25], [6.5, 8.5]]]]))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
def test_every_type_and_order(dtype, byte_order, order):
    x = noise((71, 93), dtype)
    stored = x.astype(x.dtype.newbyteorder(byte_order), order=order)
    assert_same(pool("poolkit.max(3, 2)", stored), taps(x, 3, 2).max(0).astype(dtype))


@pytest.mark.parametrize(
    "shape", [(9, 11, 13, 17), (1, 5000), (2, 1, 3, 1, 2, 30, 4, 9), (0, 5, 4)]
)
def test_fortran_order_of_any_rank(shape):
    x = noise(shape)
    assert_same(pool("poolkit.max(1, axes=(-2, -1))", np.asfortranarray(x)), x)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions(version):
    x = noise((4, 5))
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    assert_same(pool(COPY, "in.npy"), x)


@pytest.mark.parametrize(
    "header",
    [
        '{"shape":(2,3),"fortran_order":False,"descr":"<f4"}',
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }  \n",
        "{ 'descr' : 'f4' , 'fortran_order' : False , 'shape' : ( 2 , 3 , ) }\n",
    ],
)
def test_headers_of_other_writers(header):
    x = noise((2, 3))
    Path("in.npy").write_bytes(with_header(header, x.tobytes()))
    assert_same(pool(COPY, "in.npy"), x)


def test_results_without_axes_or_with_one():
    x = noise((1, 4, 5, 3))
    assert_same(pool("keras.GlobalMaxPooling2D()", x), x.max((1, 2)))
    assert_same(pool("poolkit.max([2])", np.float32([1, 3, 2, 0])), np.float32([3, 2]))


GOOD = saved(noise((4, 5)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"1,2,3\n", "unknown format"),
        (b"GIF89a", "a GIF image"),
        (saved(np.ones(3), np.savez), ".npz"),
        (saved(np.array([None, 1])), "object array"),
        (saved(np.ones((2, 2), complex)), "complex"),
        (saved(np.array(["a"])), "text"),
        (saved(np.zeros(2, [("a", "f4")])), "structured"),
        (saved(np.ones((1,) * 9)), "more than 8 axes"),
        (GOOD[:-1], "truncated: its shape needs 80 bytes of data, but it has 79"),
        (GOOD[:40], "truncated"),
        (GOOD[:7], "truncated"),
        (GOOD[:6] + b"\x04" + GOOD[7:], "version 4"),
        (with_header("{'descr': '<f4', 'shape': (0,)}"), "lacks fortran_order"),
        (of_shape("(-1, 2)"), "damaged"),
        (of_shape("(1000000, 1000000)"), "truncated"),
        (of_shape(f"({2**64 + 1}, 1)"), "too many elements"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(content, cause):
    Path("in.npy").write_bytes(content)
    Path("y.npy").write_text("precious")
    message = refusal("run", COPY, "in.npy", "y.npy")
    assert "'in.npy'" in message and cause in message


@pytest.mark.parametrize(
    ("path", "cause"),
    [("gone.npy", "No such file"), (".", "Is a directory"), ("/dev/zero", "unknown format")],
)
def test_paths_that_hold_no_array(path, cause):
    assert cause in refusal("run", COPY, path, "y.npy")


def test_names_do_not_matter():
    name = "-мой 配列 'a'.JPG"
    Path(name).write_bytes(GOOD)
    poolkit("run", "--", COPY, name, "结果 1.NPY")
    assert Path("结果 1.NPY").read_bytes() == GOOD


def test_standard_streams():
    assert poolkit("run", COPY, "-", "-", input=GOOD) == GOOD


@pytest.mark.parametrize("channels", [3, 4])
def test_a_possible_picture_needs_axes(channels):
    x = noise((6, 8, channels))
    np.save("x.npy", x)
    message = refusal("run", "poolkit.max(2)", "x.npy", "y.npy")
    assert "axes=(-3, -2)" in message and "axes=(-2, -1)" in message
    assert_same(pool("poolkit.max(2, axes=(-3, -2))", x), taps(x, 2, 2).max(0).astype(x.dtype))
    assert pool("torch.MaxPool2d(2)", x).shape == (6, 4, channels // 2)


@pytest.mark.parametrize(
    ("layer", "options", "cause"),
    [
        ("torch.MaxPool2d(", [], "column"),
        ("torch.MaxPool2d(9)", [], "9"),
        ("torch.AvgPool2d(2)", ["--indices", "i.npy"], "max or min"),
        ("torch.MaxPool2d(2)", ["--indices", "./y.npy"], "both"),
        ("torch.MaxPool2d(2)", ["--indices", "i.png"], "name a .npy"),
        ("torch.MaxPool2d(2)", ["--indices", "gone/i.npy"], "No such file"),
        ("torch.AdaptiveMaxPool2d(100000000)", [], "disk space"),
    ],
)
def test_refused_runs(layer, options, cause):
    np.save("x.npy", noise((1, 4, 4)))
    Path("y.npy").write_text("precious")
    assert cause in refusal("run", layer, "x.npy", "y.npy", *options)


def test_indices_and_gradient():
    x = np.float32([[[1, 5, 2, 2], [3, 4, 2, 0]]])
    assert_same(pool("torch.MaxPool2d(2)", x, "--indices", "i.npy"), np.float32([[[5, 2]]]))
    assert_same(np.load("i.npy"), np.int64([[[1, 2]]]))
    for dtype in TYPES[:-1]:
        np.save("dy.npy", np.array([[[8, 12]]], dtype))
        poolkit("grad", "torch.MaxPool2d(2)", "x.npy", "dy.npy", "dx.npy")
        assert_same(np.load("dx.npy"), np.float32([[[0, 8, 12, 0], [0, 0, 0, 0]]]))
    poolkit("grad", "torch.AvgPool2d(2)", "x.npy", "dy.npy", "dx.npy")
    assert_same(np.load("dx.npy"), np.float32([[[2, 2, 3, 3]] * 2]))


@pytest.mark.parametrize(
    ("x", "dy", "cause"),
    [
        (
            noise((1, 4, 4)),
            noise((2, 2)),
            "is 2x2, but DY needs the shape of the layer's output, 1x2x2",
        ),
        (noise((1, 4, 4), "int32"), noise((1, 2, 2)), "int32, which has no gradient"),
        (noise((1, 4, 4), "float16"), noise((1, 2, 2)), "must be float16"),
    ],
)
def test_refused_gradients(x, dy, cause):
    np.save("x.npy", x)
    np.save("dy.npy", dy)
    assert cause in refusal("grad", "torch.MaxPool2d(2)", "x.npy", "dy.npy", "dx.npy")
