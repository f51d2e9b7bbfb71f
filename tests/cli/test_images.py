from pathlib import Path

import numpy as np
import pytest
from command import COPY, assert_same, attempt, noise, pool, poolkit, refusal, taps
from pictures import pool_to_png, samples, smooth_picture, write_png
from PIL import Image, ImageOps


def assert_close(actual, expected):
    """Decoders of JPEG may round differently."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).max() <= 2


@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("interlaced", [False, True])
def test_png_keeps_its_depth_and_channels(channels, bits, interlaced):
    pixels = noise((11, 14, *channels), f"uint{bits}")
    assert_same(pool(COPY, write_png(pixels, bits, interlaced)), pixels)
    expected = taps(pixels, 2, 2).max(0).astype(pixels.dtype)
    assert_same(samples("poolkit.max(2)", "in.png"), expected)


@pytest.mark.parametrize("bits", [1, 2, 4])
@pytest.mark.parametrize("interlaced", [False, True])
def test_few_bits_become_eight(bits, interlaced):
    pixels = noise((11, 13), "uint8") >> 8 - bits
    expected = pixels * (255 // (2**bits - 1))
    assert_same(pool_to_png(COPY, write_png(pixels, bits, interlaced)), expected)


@pytest.mark.parametrize(("options", "mode"), [({}, "RGB"), ({"transparency": 2}, "RGBA")])
def test_a_palette_is_pooled_as_colours(options, mode):
    smooth_picture().quantize(7).save("in.png", **options)
    assert_same(pool_to_png(COPY, "in.png"), np.asarray(Image.open("in.png").convert(mode)))


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
@pytest.mark.parametrize("interlaced", [False, True])
def test_a_palette_of_any_depth(bits, interlaced):
    indices, palette = noise((11, 13), "uint8") >> 8 - bits, noise((2**bits, 4), "uint8")
    palette[1:, 3] = 255
    chunks = [b"PLTE" + palette[:, :3].tobytes(), b"tRNS" + palette[:1, 3].tobytes()]
    write_png(indices, bits, interlaced, before=chunks, kind=3)
    assert_same(pool(COPY, "in.png"), palette[indices])


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg(mode, progressive):
    smooth_picture(mode).save("really a jpeg.png", "JPEG", progressive=progressive)
    expected = Image.open("really a jpeg.png").convert("L" if mode == "L" else "RGB")
    assert_close(pool_to_png(COPY, "really a jpeg.png"), expected)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("endian", "mode"), [("<", "RGB"), (">", "L")])
def test_exif_orientation(orientation, endian, mode):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({0x10F: "maker", 0x112: orientation})
    smooth_picture(mode).save("in.jpg", exif=exif)
    assert_close(pool(COPY, "in.jpg"), ImageOps.exif_transpose(Image.open("in.jpg")))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("place", "start"), [("before", 6), ("after", 6), ("before", 0)])
def test_exif_orientation_of_a_png(orientation, place, start):
    """Some programs leave the name "Exif" at the start of the chunk."""
    pixels = noise((5, 7, 4), "uint8")
    upright = Image.fromarray(pixels)
    upright.getexif()[0x112] = orientation
    write_png(pixels, **{place: [b"eXIf" + upright.getexif().tobytes()[start:]]})
    assert_same(pool_to_png(COPY, "in.png"), np.asarray(ImageOps.exif_transpose(upright)))
    assert not Image.open("out.PNG").getexif()


@pytest.mark.parametrize(("frames", "has_cover"), [(3, False), (2, True)])
def test_an_animated_png_is_refused(frames, has_cover):
    first, *rest = (Image.new("L", (4, 4), 50 * i) for i in range(frames))
    first.save("in.png", save_all=True, append_images=rest, default_image=has_cover)
    assert "animated PNG" in refusal("run", COPY, "in.png", "out.png")


def test_an_animation_of_one_frame_is_a_picture():
    pixels = noise((4, 4), "uint8")
    frame = b"fcTL" + np.array([0, 4, 4, 0, 0], ">u4").tobytes() + bytes(6)
    write_png(pixels, before=[b"acTL\0\0\0\1\0\0\0\0", frame])
    assert_same(pool(COPY, "in.png"), pixels)


@pytest.mark.parametrize("shape", [(8, 3), (8, 4), (8, 3, 2), (8, 4, 3), (6, 3, 4), (6, 8, 3)])
def test_a_picture_never_needs_axes(shape):
    pixels = noise(shape, "uint8")
    expected = taps(pixels, 2, 2).max(0).astype(np.uint8)
    assert_same(pool_to_png("poolkit.max(2)", write_png(pixels)), expected)


def test_damaged_exif_turns_nothing():
    smooth_picture().save("in.jpg", exif=b"Exif\0\0MM\0*\xff\xff\xff\xf0")
    assert pool(COPY, "in.jpg").shape == (35, 53, 3)


@pytest.mark.parametrize("shape", [(9, 12, 3), (9, 12), (3, 12, 4), (9, 3, 2)])
@pytest.mark.parametrize(
    "layer",
    [
        "tinytensor.MaxPool2d(3, 2, 1)",
        "megengine.MaxPool2d(3, 2, 1)",
        "bigdl.SpatialMaxPooling(3, 3, 2, 2, 1, 1)",
        "bigdl.SpatialMaxPooling(3, 3, 2, 2, 1, 1, format='NHWC')",
        "loco.MaxPool2D([3, 3], [2, 2], [1, 1, 1, 1])",
        "tfjs.maxPool(3, 2, 1)",
        "torch.MaxPool2d(3, 2, 1)",
        "onnx.MaxPool(kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])",
        "poolkit.max(3, 2, 1)",
        "poolkit.max(3, 2, 1, axes=(0, 1))",
        "poolkit.max(3, 2, 1, axes=(1, 2))",
        "poolkit.max(3, 2, 1, axes=(2, 3))",
        "poolkit.max(3, 2, 1, axes=(-3, -2))",
    ],
)
def test_every_dialect_pools_height_and_width(layer, shape):
    pixels = noise(shape, "uint8")
    expected = np.nanmax(taps(pixels, 3, 2, 1), 0).astype(np.uint8)
    assert_same(pool_to_png(layer, write_png(pixels)), expected)


@pytest.mark.parametrize("shape", [(1, 6, 3), (6, 1, 2), (1, 1)])
@pytest.mark.parametrize("layer", ["torch.MaxPool2d(2, 1, 1)", "tfjs.maxPool(2, 1, 1)"])
def test_one_line_that_padding_makes_several(layer, shape):
    pixels = noise(shape, "uint8")
    expected = np.nanmax(taps(pixels, 2, 1, 1), 0).astype(np.uint8)
    assert_same(pool_to_png(layer, write_png(pixels)), expected)


def test_averages_are_rounded_once_even_where_integers_would_truncate():
    pixels = noise((9, 12, 3), "uint8")
    exact = taps(pixels, 3, 2, 1, fill=0).mean(0)
    layer = "torch.AvgPool2d(3, 2, 1)"
    assert_same(pool_to_png(layer, write_png(pixels)), np.rint(exact).astype(np.uint8))
    np.testing.assert_allclose(pool(layer, "in.png"), exact, rtol=1e-6)


@pytest.mark.parametrize(
    "layer",
    [
        "onnx.GlobalMaxPool()",
        "keras.GlobalMaxPooling2D()",
        "keras.GlobalMaxPooling2D(data_format='channels_first')",
    ],
)
def test_global_pooling_gives_one_pixel(layer):
    pixels = noise((3, 4, 3), "uint8")
    assert_same(pool_to_png(layer, write_png(pixels)), pixels.max((0, 1), keepdims=True))


def test_indices_and_gradient_of_an_image():
    pixels = np.random.default_rng(1).permutation(72).astype(np.uint8).reshape(4, 6, 3)
    y = pool("torch.MaxPool2d(2)", write_png(pixels), "--indices", "i.npy")
    winners = np.take_along_axis(pixels.reshape(24, 3), np.load("i.npy").reshape(6, 3), 0)
    assert_same(winners.reshape(y.shape), y)
    poolkit("grad", "torch.MaxPool2d(2)", "in.png", "y.npy", "dx.npy")
    assert_same(np.load("dx.npy"), np.float32(pixels * np.isin(pixels, y)))


@pytest.mark.parametrize(
    ("layer", "axes"), [("torch.MaxPool2d(1)", (2, 0, 1)), ("keras.MaxPooling2D(1)", (0, 1, 2))]
)
def test_an_array_becomes_a_picture(layer, axes):
    pixels = noise((5, 7, 3), "uint8")
    np.save("x.npy", np.float32(pixels.transpose(axes)[None]))
    assert_same(pool_to_png(layer, "x.npy"), pixels)


@pytest.mark.parametrize(
    ("values", "pixels", "warning"),
    [
        ([-9, 7.4, 300, np.nan], [0, 7, 255, 0], b"3 values were not from 0 to 255"),
        ([0, 0.25, 1], [0, 0, 1], b"nearly black"),
    ],
)
def test_values_that_a_picture_loses_get_a_warning(values, pixels, warning):
    np.save("x.npy", np.float16([values]))
    finished = attempt("run", COPY, "x.npy", "out.png")
    assert finished.returncode == 0 and warning in finished.stderr
    assert np.asarray(Image.open("out.png")).tolist() == [pixels]


def test_an_image_goes_through_pipes_as_png():
    pixels = noise((5, 7, 3), "uint8")
    Path("out").write_bytes(
        poolkit("run", COPY, "-", "-", input=Path(write_png(pixels)).read_bytes())
    )
    assert_same(np.asarray(Image.open("out", formats=["PNG"])), pixels)


@pytest.mark.parametrize("size", [(1, 1_000_001), (40_000, 40_000), (2**31 - 1, 2**31 - 1)])
def test_images_past_the_limits(size):
    write_png(noise((1, 1), "uint8"), claimed_size=size)
    assert "an image may have" in refusal("run", COPY, "in.png", "out.png")


@pytest.mark.parametrize(
    ("layer", "source", "output", "cause"),
    [
        ("torch.MaxPool1d(2)", "in.png", "out.png", "2-D layer"),
        ("torch.MaxPool3d(1)", "in.png", "out.png", "2-D layer"),
        ("torch.MaxPool2d(2)", "in.png", "out.JPG", "writes .npy and .png"),
        ("torch.AdaptiveMaxPool2d(40000)", "in.png", "out.png", "an image may have"),
        ("torch.MaxPool2d(2)", "x.npy", "out.png", "one picture"),
    ],
)
def test_refused_pictures(layer, source, output, cause):
    write_png(noise((4, 4, 3), "uint8"))
    np.save("x.npy", noise((2, 1, 4, 4)))
    assert cause in refusal("run", layer, source, output)


@pytest.mark.parametrize(("layer", "axes"), [("torch.MaxPool2d(1)", (2, 0, 1)), (COPY, (0, 1, 2))])
def test_a_picture_from_a_large_array(layer, axes):
    pixels = (np.arange(300 * 5000 * 3).reshape(300, 5000, 3) % 251).astype(np.uint8)
    np.save("x.npy", pixels.transpose(axes).astype(np.float64, order="C"))
    poolkit("run", layer, "x.npy", "y.png")
    assert_same(np.asarray(Image.open("y.png")), pixels)
