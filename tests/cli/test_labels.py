"""Label masks and rasters: wide unsigned types, any axes, the mode and min_count."""

import json

import numpy as np
import pytest
from command import MOST_MEMORY, assert_same, noise, peak_memory, pool, poolkit, refusal
from pictures import chunks_of, pool_to_png, samples, write_png
from PIL import Image

PALETTE = b"PLTE" + bytes([250, 0, 0, 0, 250, 0, 0, 0, 250, 9, 9, 9])


def blocks(x, sizes):
    """x cut into blocks of these sizes, whose cells lie along a new last axis."""
    windows = np.lib.stride_tricks.sliding_window_view(x, sizes)
    windows = windows[tuple(slice(None, None, size) for size in sizes)]
    return windows.reshape(*windows.shape[: x.ndim], -1)


def mode(cells):
    labels = np.unique(cells)
    return labels[np.argmax([(cells == label).sum(-1) for label in labels], 0)]


@pytest.mark.parametrize("dtype", ["<u4", ">u4", "<u8", ">u8"])
def test_labels_at_the_top_of_their_type(dtype):
    top = np.iinfo(dtype).max
    x = np.array([[top, top - 1, 1, top], [top - 1, 0, top, top]], dtype)
    for layer, expected in [
        ("max(2)", [top, top]),
        (f"max(2, nodata={top})", [top - 1, 1]),
        ("mode(2)", [top - 1, top]),
        (f"mode(2, nodata={top}, min_count=2)", [top - 1, top]),
    ]:
        assert_same(pool(f"poolkit.{layer}", x), np.array([expected], dtype[1:]))


def test_a_sum_of_uint64_keeps_its_top_bit_or_is_refused():
    assert_same(pool("poolkit.sum([2])", np.uint64([2**63, 1])), np.uint64([2**63 + 1]))
    np.save("x.npy", np.uint64([2**63, 2**63]))
    assert "uint64" in refusal("run", "poolkit.sum([2])", "x.npy", "y.npy")


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_bench_takes_them(dtype):
    words = "poolkit.mode((2, 1, 2, 2))", "--input", "4x3x8x8", "--dtype", dtype, "--json"
    assert json.loads(poolkit("bench", *words))["output_shape"] == [2, 3, 4, 4]
    assert "no gradient" in refusal("bench", *words, "--backward")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("arguments", ["(2, 1, 3, 2)", "(2, 3, 2), axes=(0, 2, 3)"])
def test_axes_that_are_apart(arguments, order):
    x = np.asarray(noise((5, 3, 7, 6), "uint32") % 4, order=order)
    cells = blocks(x, (2, 1, 3, 2))
    assert_same(pool(f"poolkit.mode({arguments})", x), mode(cells))
    assert_same(pool(f"poolkit.sum({arguments})", x), cells.sum(-1, np.int64))


def test_the_gradient_over_axes_that_are_apart():
    np.save("x.npy", noise((4, 3, 6)))
    np.save("dy.npy", dy := noise((2, 3, 2)))
    poolkit("grad", "poolkit.sum((2, 3), axes=(0, 2))", "x.npy", "dy.npy", "dx.npy")
    assert_same(np.load("dx.npy"), dy.repeat(2, 0).repeat(3, 2))


def test_channels_between_the_pooled_axes_make_a_picture():
    np.save("x.npy", x := noise((6, 3, 8), "uint8"))
    picture = pool_to_png("poolkit.max(2, axes=(0, 2))", "x.npy")
    assert_same(picture, blocks(x, (2, 1, 2)).max(-1).transpose(0, 2, 1))


def test_an_image_is_still_pooled_over_height_and_width():
    write_png(noise((6, 8, 3), "uint8"))
    for layer in "poolkit.max((1, 2), axes=(0, 2))", "poolkit.max((2, 2, 3))":
        assert "height and width" in refusal("run", layer, "in.png", "out.png")


@pytest.mark.parametrize("channels", [1, 4])
@pytest.mark.parametrize("sizes", [(2, 3, 1), (1, 2, 3, 1), (1, 1, 2, 3)])
def test_an_image_takes_a_size_for_every_axis(sizes, channels):
    write_png(noise((6, 9, channels), "uint8"))
    expected = samples("poolkit.avg((2, 3))", "in.png")
    assert_same(samples(f"poolkit.avg({sizes})", "in.png"), expected)


@pytest.mark.parametrize("bits", [2, 8])
@pytest.mark.parametrize("transparency", [[], [b"tRNS\0\x80"]])
def test_the_mode_of_a_palette_image_keeps_its_palette(bits, transparency):
    indices = noise((9, 12), "uint8") % 4
    kept = [b"gAMA\0\1\x86\xa0", PALETTE, *transparency]
    write_png(indices, bits, before=kept, kind=3)
    expected = mode(blocks(indices, (3, 3)))
    assert_same(pool_to_png("poolkit.mode(3)", "in.png"), expected)
    assert chunks_of("out.PNG")[1:-2] == kept
    assert_same(pool("poolkit.mode(3)", "in.png"), expected)


def test_a_palette_image_is_turned_upright():
    picture = Image.fromarray(indices := noise((4, 6), "uint8"))
    picture.putpalette(bytes(range(256)) * 3)
    exif = Image.Exif()
    exif[0x112] = 6
    picture.save("in.png", exif=exif)
    assert_same(pool_to_png("poolkit.mode(1)", "in.png"), np.rot90(indices, -1))


def test_nodata_of_a_palette_image_is_an_index():
    write_png(np.uint8([[0, 0, 2, 0, 0, 0, 3, 3, 1]]), before=[PALETTE], kind=3)
    assert pool_to_png("poolkit.mode((1, 3), nodata=0)", "in.png").tolist() == [[2, 0, 3]]
    layer = "poolkit.mode((1, 4), rounding='ceil', nodata=255, min_count=2)"
    assert "palette ends at 3" in refusal("run", layer, "in.png", "out.png")
    assert pool(layer, "in.png").tolist() == [[0, 0, 255]]


@pytest.mark.parametrize(("channels", "bits"), [(1, 16), (3, 8), (4, 8)])
def test_the_mode_of_other_images(channels, bits):
    pixels = noise((6, 8, channels), f"uint{bits}") % 3 * (2**bits // 3)
    expected = mode(blocks(pixels, (2, 2, 1))).squeeze()
    assert_same(samples("poolkit.mode(2)", write_png(pixels, bits)), expected)


def test_a_mode_has_no_gradient_indices_or_floats():
    np.save("x.npy", noise((4, 4), "uint8"))
    np.save("floats.npy", noise((4, 4)))
    layer = "poolkit.mode(2)"
    assert "a mode has no gradient" in refusal("grad", layer, "x.npy", "floats.npy", "dx.npy")
    assert "max or min" in refusal("run", layer, "x.npy", "y.npy", "--indices", "i.npy")
    assert "float32" in refusal("run", layer, "floats.npy", "y.npy")


def test_min_count_leaves_gaps_in_an_image_with_alpha():
    write_png(np.uint8([[[10, 100], [40, 200], [9, 100], [70, 50]]]))
    layer = "poolkit.avg((1, 2), nodata=9, min_count=2)"
    assert samples(layer, "in.png").tolist() == [[[30, 150], [9, 75]]]
    np.save("dy.npy", np.float32([[[3, 0], [3, 0]]]))
    poolkit("grad", layer, "in.png", "dy.npy", "dx.npy")
    assert np.load("dx.npy")[0, :, 0].tolist() == [1, 2, 0, 0]


@pytest.mark.parametrize(
    "sizes", [(2, 1, 2, 2), (16, 1, 1, 64), (16, 1, 512, 512)], ids=["small", "apart", "whole"]
)
def test_large_files_stay_within_the_memory_bound(sizes):
    x = noise((16, 2, 512, 512), "uint64") % 3 + 2**63
    np.save("x.npy", x)
    assert peak_memory("run", f"poolkit.mode({sizes})", "x.npy", "y.npy") < MOST_MEMORY
    cells = blocks(x, sizes)
    assert_same(np.load("y.npy"), mode(cells))
    least = cells.shape[-1] * 2 // 3
    layer = f"poolkit.min({sizes}, nodata={2**63}, min_count={least})"
    assert peak_memory("run", layer, "x.npy", "y.npy") < MOST_MEMORY
    expected = cells.min(-1, where=cells != 2**63, initial=2**64 - 1)
    expected[(cells != 2**63).sum(-1) < least] = 2**63
    assert_same(np.load("y.npy"), expected)
