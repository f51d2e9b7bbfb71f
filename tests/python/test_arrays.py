"""Every kind of array that a call takes, and `out=`."""

import itertools
import tracemalloc

import ml_dtypes
import numpy as np
import poolkit
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal
from poolkit import Layer

SHAPE = (2, 3, 6, 8)
TYPES = ["f2", "f4", "f8", ml_dtypes.bfloat16, "i1", "u1", "i2", "u2", "i4", "i8", "q", "?"]


def sample(shape=SHAPE, dtype="f4"):
    return np.random.default_rng(1).integers(0, 100, shape).astype(dtype)


def block_max(x):
    *outer, height, width = x.shape
    return np.reshape(x, (*outer, height // 2, 2, width // 2, 2)).max(axis=(-3, -1))


def unaligned(x):
    copy = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def field_of_records(x):
    records = np.zeros(x.shape, [("value", x.dtype), ("flag", "u1")])
    records["value"] = x
    return records["value"]


def read_only(x):
    x.flags.writeable = False
    return x


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


WRITABLE_LAYOUTS = {
    "dense": lambda x: x,
    "channels last": channels_last,
    "Fortran": np.asfortranarray,
    "cropped": lambda x: np.pad(x, 1)[1:-1, 1:-1, 1:-1, 1:-1],
    "every other": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "reversed rows": lambda x: x[:, :, ::-1],
    "all reversed": lambda x: x[::-1, ::-1, ::-1, ::-1],
    "unaligned": unaligned,
    "field": field_of_records,
}
LAYOUTS = {
    **WRITABLE_LAYOUTS,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "read-only": read_only,
    "repeated planes": lambda x: np.broadcast_to(x[:1, :1], x.shape),
    "repeated rows": lambda x: np.broadcast_to(x[:, :, :1], x.shape),
    "one value": lambda x: np.broadcast_to(x[0, 0, 0, 0], x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_input_layouts(layout):
    layer, x = Layer("torch.MaxPool2d(2)"), LAYOUTS[layout](sample())
    dense = np.array(x, "f4", order="C")
    for _ in range(2):
        assert_array_equal(layer(x), block_max(dense), strict=True)
    assert_array_equal(layer.with_indices(x)[1], layer.with_indices(dense)[1])
    dy = block_max(dense)
    assert_array_equal(layer.backward(x, dy), layer.backward(dense, dy), strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_of_dy_and_indices(layout):
    layer, x = Layer("torch.MaxPool2d(2)"), sample()
    y, indices = (LAYOUTS[layout](array) for array in layer.with_indices(x))
    assert_array_equal(layer.backward(x, y), layer.backward(x, y.tolist()))
    assert_array_equal(
        layer.unpool(y, indices, SHAPE), layer.unpool(y.tolist(), indices.tolist(), SHAPE)
    )


@pytest.mark.parametrize("x_layout", ["dense", "channels last", "Fortran"])
@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_out_layouts(layout, x_layout):
    layer, x = Layer("torch.MaxPool2d(2)"), LAYOUTS[x_layout](sample())
    for _ in range(2):
        out = WRITABLE_LAYOUTS[layout](np.zeros((2, 3, 3, 4), "f4"))
        assert layer(x, out=out) is out
        assert_array_equal(out, block_max(x))


@pytest.mark.parametrize("layout", ["dense", "channels last", "cropped", "read-only", "Fortran"])
def test_common_layouts_are_not_copied(layout):
    layer, x = Layer("torch.MaxPool2d(16)"), LAYOUTS[layout](sample((1, 4, 256, 256)))
    tracemalloc.start()
    layer(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 4


@pytest.mark.parametrize(
    "text",
    [
        "avg((2, 3), (1, 2), [(1, 0), (0, 2)], nodata=7)",
        "sum((2, 3, 4), axes=(0, 1, 3), rounding='ceil', dilation=(1, 1, 2))",
        "mode((2, 1, 3, 2))",
        "min(output_size=(2, 5), axes=(0, 2))",
        "max(axes=(1, 3), keepdims=False)",
    ],
)
def test_axes_in_any_memory_order(text):
    layer, x = Layer(f"poolkit.{text}"), sample(dtype="i2")
    where = sample((3, 1, 8)) > 30
    expected, masked = layer(x, where=where), layer(np.ma.masked_less(x, 60))
    for order in itertools.permutations(range(4)):
        moved = x.transpose(order).copy().transpose(np.argsort(order))
        assert_array_equal(layer(moved, where=where), expected, strict=True)
        assert layer(np.ma.masked_less(moved, 60)).tolist() == masked.tolist()
        out = np.empty_like(expected)
        assert layer(moved.astype(">i2"), out=out, where=where) is out
        assert_array_equal(out, expected)


def test_fortran_order_stays_fortran_order():
    x = np.asfortranarray(sample())
    assert poolkit.avg_pool(x, (2, 2, 2)).flags.f_contiguous
    with pytest.raises(poolkit.Error, match=r"the result has shape \(2, 3, 3, 4\)"):
        poolkit.avg_pool(x, 2, out=np.empty((4, 3, 3, 2), "f4"))


def test_channels_last_stays_channels_last():
    layer, x = Layer("torch.MaxPool2d(2)"), channels_last(sample())
    for result in (layer(x), layer(x), *layer.with_indices(x), layer.backward(x, layer(x))):
        assert np.moveaxis(result, 1, -1).flags.c_contiguous


@pytest.mark.parametrize("dtype", TYPES)
def test_types(dtype):
    layer, x = Layer("poolkit.max(2)"), (sample() * (sample() > 70)).astype(dtype)
    for _ in range(2):
        assert_array_equal(layer(x), block_max(x), strict=True)


@pytest.mark.parametrize("dtype", ["c8", "O", "U2", "m8[s]", "i2,i2", "V2"])
def test_other_types_are_refused_by_name(dtype):
    x = np.zeros((2, 2), dtype)
    with pytest.raises(poolkit.Error, match="the input's type is") as refusal:
        poolkit.max_pool(x, 2)
    assert x.dtype.name in str(refusal.value)


def test_memory_maps(tmp_path):
    np.save(tmp_path / "x.npy", sample())
    out = np.lib.format.open_memmap(tmp_path / "y.npy", "w+", "f4", (2, 3, 3, 4))
    assert poolkit.max_pool(np.load(tmp_path / "x.npy", mmap_mode="r"), 2, out=out) is out
    out.flush()
    assert_array_equal(np.load(tmp_path / "y.npy"), block_max(sample()))


def test_nested_lists():
    assert poolkit.max_pool([[1, 2], (4, 3)], 2).tolist() == [[4]]
    with pytest.raises(poolkit.Error, match="not an array"):
        poolkit.max_pool([[1, 2], [3]], 2)


@pytest.mark.parametrize(
    "x", [None, 3.0, "text", {}, np.ones((1,) * 9)], ids=lambda x: type(x).__name__
)
def test_other_things_are_refused(x):
    with pytest.raises(poolkit.Error):
        poolkit.max_pool(x, 1)


def test_empty_batches():
    layer, x = Layer("torch.MaxPool2d(2)"), np.empty((0, 3, 4, 4), "f4")
    for _ in range(2):
        assert layer(x).shape == layer(x, out=np.empty((0, 3, 2, 2), "f4")).shape == (0, 3, 2, 2)
    assert layer.backward(x, layer(x)).shape == x.shape


class OnlyDLPack:
    def __init__(self, array, device=(1, 0)):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = lambda: device


def test_dlpack():
    x = channels_last(sample())
    assert_array_equal(poolkit.max_pool(OnlyDLPack(x), 2), block_max(x))
    with pytest.raises(poolkit.Error, match="CPU"):
        poolkit.max_pool(OnlyDLPack(x, device=(10, 0)), 2)


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(sample())
    expected = block_max(sample(dtype=ml_dtypes.bfloat16))
    assert_array_equal(poolkit.max_pool(tensor.bfloat16(), 2), expected, strict=True)
    negated_view = torch.complex(tensor, tensor).conj().imag
    assert_array_equal(poolkit.max_pool(negated_view, 2), block_max(-sample()))
    with pytest.raises(poolkit.Error, match="detach"):
        poolkit.max_pool(tensor.requires_grad_(), 2)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros((2, 3), "f4"), r"shape \(2, 3\)"),
        (np.zeros((1, 2, 2), "f4"), r"shape \(1, 2, 2\)"),
        (np.zeros((2, 2), "i4"), "type int32"),
        (np.zeros((2, 2), np.dtype("f4").newbyteorder()), "type [<>]f4"),
        (read_only(np.zeros((2, 2), "f4")), "read-only"),
        (as_strided(np.zeros(1, "f4"), (2, 2), (0, 0)), "overlap"),
        (as_strided(np.zeros(3, "f4"), (2, 2), (4, 4)), "overlap"),
        (as_strided(np.zeros(5, "f4"), (2, 2), (8, 8)), "overlap"),
        ([[0, 0], [0, 0]], "list"),
    ],
)
def test_bad_out_is_refused_untouched(out, message):
    layer, x = Layer("poolkit.max(2)"), np.ones((4, 4), "f4")
    layer(x, out=np.zeros((2, 2), "f4"))
    with pytest.raises(poolkit.Error, match=message):
        layer(x, out=out)
    assert not np.any(out)


@pytest.mark.parametrize("step", [1, -1])
def test_out_may_touch_the_input_but_not_overlap_it(step):
    layer, memory = Layer("poolkit.max([2])"), np.arange(16.0)
    x = memory[4:12][::step]
    for start in [0, *range(13)]:
        if start in (0, 12):
            assert_array_equal(layer(x, out=memory[start : start + 4]), x.reshape(4, 2).max(1))
        else:
            with pytest.raises(poolkit.Error, match="overlaps the input"):
                layer(x, out=memory[start : start + 4])
    assert_array_equal(memory[4:12], np.arange(4, 12))


def test_out_may_interleave_with_the_input():
    layer, both = Layer("torch.MaxPool2d(3, 1, 1)"), sample((2, 6, 5, 5))
    expected = layer(both[:, :3].copy())
    for _ in range(2):
        assert_array_equal(layer(both[:, :3], out=both[:, 3:]), expected)


def test_integer_overflow_is_an_error_on_every_path():
    layer = Layer("poolkit.sum([2])")
    assert layer(np.array([1, 2])) == [3]
    for call in (layer, Layer(layer.text)):
        with pytest.raises(poolkit.Error):
            call(np.array([2**62, 2**62]))
