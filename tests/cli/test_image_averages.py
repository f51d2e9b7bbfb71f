"""Averages of pictures: alpha, rounding and nodata."""

import numpy as np
import pytest
from command import assert_same, attempt, noise, pool, poolkit, refusal, taps
from pictures import samples, warning, write_png

ROUNDINGS = {"truncate": np.floor, "half_away": lambda y: np.floor(y + 0.5), "half_even": np.rint}
half_up = ROUNDINGS["half_away"]


def patchy(channels, bits=8):
    """Noise whose alpha, if it has one, is often 0 or full. So some averages are exact halves."""
    pixels = noise((15, 18, channels), f"uint{bits}")
    if channels % 2 == 0:
        kind = np.random.default_rng(2).integers(0, 5, (15, 18))
        pixels[kind < 2, -1], pixels[kind > 2, -1], pixels[:4, :4, -1] = 0, 2**bits - 1, 0
    return pixels


def average(pixels, window, stride, pad=0, divisor=None):
    cells = taps(pixels, window, stride, pad)
    y = np.nansum(cells, 0) / divisor if divisor else np.nanmean(cells, 0)
    if pixels.shape[2] % 2 == 0:
        colour, alpha = cells[..., :-1], cells[..., -1:]
        y[..., :-1] = np.nansum(colour * alpha, 0) / np.maximum(np.nansum(alpha, 0), 1e-300)
    return y


def test_transparent_pixels_do_not_darken():
    pixels = np.zeros((2, 2, 4), "uint8")
    pixels[:, 0] = 255
    assert samples("poolkit.avg(2)", write_png(pixels)).tolist() == [[[255, 255, 255, 128]]]


@pytest.mark.parametrize(("channels", "bits"), [(2, 8), (3, 8), (4, 8), (2, 16), (3, 16), (4, 16)])
@pytest.mark.parametrize(
    ("layer", "geometry"),
    [
        ("poolkit.avg(2)", (2, 2)),
        ("poolkit.avg(3, 2, 1, axes=(0, 1))", (3, 2, 1)),
        ("poolkit.avg(3, 2, 1, pad_value=0)", (3, 2, 1, 9)),
        ("poolkit.avg(2, divisor=6.5)", (2, 2, 0, 6.5)),
        ("torch.AvgPool2d(3, 2, 1)", (3, 2, 1, 9)),
        ("torch.AvgPool2d(2, divisor_override=8)", (2, 2, 0, 8)),
        ("torch.AdaptiveAvgPool2d((5, 6))", (3, 3)),
        ("keras.AveragePooling2D(3, 1, 'same')", (3, 1, 1)),
        ("tflite.AveragePool2D(2, 2, 2, 2, 'VALID')", (2, 2)),
        ("megengine.AvgPool2d(2, mode='average')", (2, 2)),
        ("onnx.AveragePool(kernel_shape=[5, 5])", (5, 1)),
    ],
)
def test_colour_is_weighted_by_alpha_and_rounded_once(layer, geometry, channels, bits):
    pixels = patchy(channels, bits)
    exact = average(pixels, *geometry)
    assert_same(samples(layer, write_png(pixels, bits)), half_up(exact).astype(pixels.dtype))
    y = pool(layer, "in.png")
    assert y.dtype == (np.float32 if bits == 8 else np.float64)
    np.testing.assert_allclose(y, exact, rtol=1e-6)


def test_a_global_average_that_drops_its_axes():
    pixels = patchy(4)[:, :15]
    y = samples("keras.GlobalAveragePooling2D()", write_png(pixels))
    assert_same(y, half_up(average(pixels, 15, 15)).astype(np.uint8))


@pytest.mark.parametrize("channels", [1, 2])
def test_a_large_window_just_under_a_half_rounds_down(channels):
    pixels = np.full((601, 601, channels), 255, "uint8")
    pixels.reshape(-1, channels)[::2, 0] = 254
    assert samples("poolkit.avg()", write_png(pixels)).flat[0] == 254


@pytest.mark.parametrize(
    ("stored", "bits", "kind", "chunks", "expected"),
    [
        ([0, 1], 8, 3, [b"PLTE\xff\0\0\0\x64\xc8", b"tRNS\0"], [0, 100, 200, 128]),
        ([0, 1], 1, 3, [b"PLTE\xff\0\0\0\x64\xc8", b"tRNS\x55"], [64, 75, 150, 170]),
        ([7, 90], 8, 0, [b"tRNS\0\7"], [90, 128]),
        ([3, 2], 2, 0, [b"tRNS\0\3"], [170, 128]),
        ([[1, 2, 3], [900, 8, 7]], 16, 2, [b"tRNS\0\1\0\2\0\3"], [900, 8, 7, 32768]),
    ],
)
def test_a_palette_or_a_colour_key_has_alpha(stored, bits, kind, chunks, expected):
    write_png(np.array([stored]), bits, before=chunks, kind=kind)
    assert samples("poolkit.avg()", "in.png").ravel().tolist() == expected


def test_only_averages_of_pictures_are_weighted():
    pixels = patchy(4)
    cells = taps(pixels, 2, 2)
    assert_same(pool("poolkit.sum(2)", write_png(pixels)), np.float32(cells.sum(0)))
    assert_same(pool("poolkit.avg(2, axes=(0, 1))", pixels), np.float32(cells.mean(0)))


@pytest.mark.parametrize("rule", ROUNDINGS)
@pytest.mark.parametrize(("channels", "bits"), [(3, 8), (4, 8), (2, 16), (3, 16)])
def test_an_explicit_rounding_is_obeyed(rule, channels, bits):
    pixels, layer = patchy(channels, bits), f"poolkit.avg(2, integer='{rule}')"
    expected = ROUNDINGS[rule](average(pixels, 2, 2)).astype(pixels.dtype)
    assert_same(samples(layer, write_png(pixels, bits)), expected)
    assert_same(pool(layer, "in.png"), expected)
    assert "no gradient" in refusal("grad", layer, "in.png", "y.npy", "dx.npy")


@pytest.mark.parametrize("output", ["out.png", "out.npy"])
def test_an_explicit_refusal_is_obeyed(output):
    layer = "poolkit.avg(2, integer='refuse')"
    assert "no average of integers" in refusal("run", layer, write_png(patchy(3)), output)


def test_float32_is_never_rounded_in_silence():
    pixels, layer = patchy(3, 16), "poolkit.avg(2, integer='float32')"
    assert_same(pool(layer, write_png(pixels, 16)), average(pixels, 2, 2).astype(np.float32))
    assert "asks for floats" in warning(layer, "in.png", "out.png")


def test_the_default_is_the_same_when_written_out():
    pixels, layer = patchy(3, 16), "poolkit.avg(2, integer='float')"
    assert_same(pool(layer, write_png(pixels, 16)), average(pixels, 2, 2))
    assert poolkit("run", layer, "in.png", "-") == poolkit("run", "poolkit.avg(2)", "in.png", "-")


@pytest.mark.parametrize(
    ("layer", "row", "expected"),
    [
        ("poolkit.avg((1, 2), nodata=9)", [8, 10, 7, 10, 9, 9, 9, 4], [10, 10, 9, 4]),
        ("poolkit.avg((1, 2), nodata=9, clamp=(0, 9))", [8, 10, 9, 9], [8, 9]),
        ("poolkit.avg((1, 2), nodata=0, divisor=8)", [1, 1, 0, 0], [1, 0]),
        ("poolkit.lp((1, 2), nodata=5)", [3, 4, 1, 5, 2, 4, 4, 4], [6, 1, 4, 6]),
        ("poolkit.sum((1, 2), nodata=255)", [200, 55, 255, 255], [254, 255]),
        ("poolkit.min(1, (1, 2), (0, 1), nodata=9)", [1, 2, 3], [9, 2, 9]),
    ],
)
def test_real_pixels_never_give_nodata(layer, row, expected):
    assert samples(layer, write_png(np.uint8([row]))).tolist() == [expected]


@pytest.mark.parametrize(("name", "middle"), [("AveragePool2D", 70), ("MaxPool2D", 80)])
def test_a_tflite_activation_treats_pixels_as_quantized(name, middle):
    write_png(np.uint8([[0, 2, 60, 80, 200, 250]]))
    start = f"tflite.{name}(1, 2, 1, 2, 'VALID', 'RELU6'"
    assert "scale" in refusal("run", start + ")", "in.png", "out.png")
    layer = start + ", scale=0.05, zero_point=10)"
    assert samples(layer, "in.png").tolist() == [[10, middle, 130]]
    assert pool(layer, "in.png").tolist() == [[10, middle, 130]]


def test_clipping_never_gives_nodata():
    write_png(np.uint8([[200, 200]]))
    assert attempt("run", "poolkit.sum((1, 2), nodata=255)", "in.png", "out.png").returncode == 0
    assert pool("poolkit.max(1)", "out.png").item() == 254


def test_nodata_and_clamp_apply_to_weighted_colours():
    pairs = [[9, 200], [30, 10], [9, 70], [9, 50], [6, 10], [10, 30], [200, 1], [1, 0]]
    write_png(np.uint8([pairs]))
    layer = "poolkit.avg((1, 2), nodata=9, clamp=(0, 150))"
    assert samples(layer, "in.png").tolist() == [[[30, 105], [9, 60], [10, 20], [150, 1]]]
    colours = pool(layer, "in.png")[0, :, 0]
    assert_same(colours, np.float32([30, 9, np.nextafter(np.float32(9), np.float32(10)), 150]))


@pytest.mark.parametrize(("channels", "bits"), [(2, 16), (4, 8)])
def test_the_gradient_is_that_of_the_weighted_average(channels, bits):
    pixels = patchy(channels, bits)[5:10, 5:11]
    dy = np.random.default_rng(3).normal(size=(3, 3, channels))
    np.save("dy.npy", dy)
    poolkit("grad", "torch.AvgPool2d(3, 2, 1)", write_png(pixels, bits), "dy.npy", "dx.npy")
    assert taps(pixels[..., -1], 3, 2, 1, fill=0).sum(0).all()  # or the colour would jump
    expected = np.zeros(pixels.shape)
    for cell in np.ndindex(pixels.shape):
        step = np.zeros(pixels.shape)
        step[cell] = 1e-3
        above, below = (average(pixels + sign * step, 3, 2, 1, 9) for sign in (1, -1))
        expected[cell] = ((above - below) * dy).sum() / 2e-3
    np.testing.assert_allclose(np.load("dx.npy"), expected, atol=1e-5)
