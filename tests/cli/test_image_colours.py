"""A PNG result has its input's colour space."""

import struct
import zlib
from pathlib import Path

import pytest
from command import noise, poolkit
from pictures import chunks_of, smooth_picture, warning, write_png
from PIL import Image, ImageCms

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ICCP = b"iCCPa name\0\0" + zlib.compress(PROFILE)
GAMMA = b"gAMA" + struct.pack(">I", 100_000)
P3 = b"cHRM" + struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
HDR = [b"cICP\x09\x10\0\1", b"mDCV" + bytes(range(24))]


def extra_chunks(name):
    return [body for body in chunks_of(name) if body[:4] not in (b"IHDR", b"IDAT", b"IEND")]


@pytest.mark.parametrize("layer", ["poolkit.max(2)", "poolkit.avg(2)", "poolkit.lp(2, mean=True)"])
@pytest.mark.parametrize("chunks", [[], [ICCP], [b"sRGB\1"], [GAMMA, P3], [ICCP, GAMMA], HDR])
def test_colour_chunks_are_kept_and_others_are_not(layer, chunks):
    outdated = [b"pHYs" + struct.pack(">IIB", 9, 9, 1), b"cLLI" + bytes(8), b"tEXtTitle\0large"]
    write_png(noise((4, 6, 3), "uint16"), 16, before=[*chunks, *outdated])
    poolkit("run", layer, "in.png", "out.png")
    assert extra_chunks("out.png") == chunks
    Image.open("out.png").verify()


def test_a_palette_image_keeps_its_profile_when_replaced():
    smooth_picture().quantize(7).save("in.png", icc_profile=PROFILE)
    poolkit("run", "poolkit.avg(2)", "in.png", "in.png")
    assert Image.open("in.png").info["icc_profile"] == PROFILE


@pytest.mark.parametrize(
    "chunks", [{"before": [ICCP[:-60]]}, {"before": [b"gAMA\0"]}, {"after": [GAMMA]}]
)
def test_a_chunk_that_libpng_rejects_is_left_out(chunks):
    write_png(noise((4, 6, 3), "uint8"), **chunks)
    assert "libpng says" in warning("poolkit.max(2)", "in.png", "out.png")
    assert extra_chunks("out.png") == []


def test_a_chunk_with_a_bad_checksum_is_left_out():
    content = Path(write_png(noise((4, 6, 3), "uint8"), before=[GAMMA, HDR[0]])).read_bytes()
    Path("in.png").write_bytes(content.replace(HDR[0], b"cICP\1\1\0\1"))
    assert "cICP: CRC error" in warning("poolkit.max(2)", "in.png", "out.png")
    assert extra_chunks("out.png") == [GAMMA]


@pytest.mark.parametrize("padding", [0, 150_000])
def test_a_jpegs_profile_is_kept(padding):
    """A large profile is stored in several markers."""
    profile = struct.pack(">I", len(PROFILE) + padding) + PROFILE[4:] + bytes(padding)
    smooth_picture().save("in.jpg", icc_profile=profile)
    poolkit("run", "poolkit.avg(2)", "in.jpg", "out.png")
    assert Image.open("out.png").info["icc_profile"] == profile


def test_a_profile_of_inks_is_left_out_of_rgb():
    smooth_picture("CMYK").save("in.jpg", icc_profile=PROFILE.replace(b"RGB ", b"CMYK", 1))
    poolkit("run", "poolkit.avg(2)", "in.jpg", "out.png")
    assert extra_chunks("out.png") == []


@pytest.mark.parametrize(
    ("mode", "profile"), [("L", PROFILE), ("RGB", b"no profile"), ("RGB", PROFILE[:-4])]
)
def test_a_jpegs_unsuitable_profile_is_left_out(mode, profile):
    smooth_picture(mode).save("in.jpg", icc_profile=profile)
    assert "profile" in warning("poolkit.avg(2)", "in.jpg", "out.png")
    assert extra_chunks("out.png") == []
