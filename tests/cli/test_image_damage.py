"""Wrong pixels are refused, and other damage gets the library's warning."""

import zlib
from pathlib import Path

import numpy as np
import pytest
from command import COPY, assert_same, noise, pool, refusal
from pictures import chunk, chunks_of, smooth_picture, warning, write_chunks, write_png
from PIL import Image

PIXELS = noise((9, 9), "uint8")
PALETTE = b"PLTE" + bytes(range(9))


def refused(name):
    return refusal("run", COPY, name, "out.png")


def edit(name, old, new):
    content = Path(name).read_bytes()
    assert old in content
    Path(name).write_bytes(content.replace(old, new))


def spoil_checksum(name):
    whole = chunk(next(body for body in chunks_of("in.png") if body.startswith(name)))
    edit("in.png", whole, whole[:-1] + bytes([whole[-1] ^ 1]))


def assert_read_with_a_warning(name, cause, pixels):
    assert cause in warning(COPY, name, "y.npy")
    assert_same(np.load("y.npy"), pixels)


@pytest.mark.parametrize(
    ("name", "options"), [("in.png", {}), ("in.jpg", {}), ("in.jpg", {"progressive": True})]
)
@pytest.mark.parametrize("kept", [0.02, 0.5, 0.95])
def test_truncated_images(name, options, kept):
    smooth_picture().save(name, **options)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(len(content) * kept)])
    assert "truncated" in refused(name)


@pytest.mark.parametrize("name", [b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"eXIf"])
def test_a_bad_checksum_of_what_decides_the_pixels(name):
    write_png(PIXELS % 3, before=[PALETTE, b"tRNS\0"], after=[b"eXIfMM\0*"], kind=3)
    spoil_checksum(name)
    assert f"damaged PNG image: {name.decode()}: CRC error" in refused("in.png")


def test_a_bad_checksum_of_a_text():
    write_png(PIXELS, after=[b"tEXtTitle\0noise"])
    spoil_checksum(b"tEXt")
    assert_read_with_a_warning("in.png", "tEXt: CRC error", PIXELS)


@pytest.mark.parametrize("split", range(1, 7))
def test_a_bad_checksum_of_the_compressed_data(split):
    """If it lies in a chunk of its own, libpng has given every row by then, and only warns."""
    header, data, end = chunks_of(write_png(PIXELS))
    data = data[:-1] + bytes([data[-1] ^ 1])
    write_chunks([header, data[:-split], b"IDAT" + data[-split:], end])
    assert "damaged PNG" in refused("in.png")


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_checksum_of_the_compressed_data_in_tiny_chunks(size):
    def write(stream):
        pieces = [b"IDAT" + stream[at : at + size] for at in range(4, len(stream), size)]
        return write_chunks([header, *pieces, b"IDAT", end])

    header, data, end = chunks_of(write_png(PIXELS))
    assert_same(pool(COPY, write(data)), PIXELS)
    assert "damaged PNG" in refused(write(data[:-1] + bytes([data[-1] ^ 1])))
    assert "damaged PNG" in refused(write(data[:-1]))


def test_more_rows_than_the_header_claims():
    write_png(PIXELS, claimed_size=(8, 9))
    assert_read_with_a_warning("in.png", "Too much image data", PIXELS[:8])


def test_bytes_after_the_compressed_data():
    header, data, end = chunks_of(write_png(PIXELS))
    write_chunks([header, data + zlib.compress(b""), end])
    assert_read_with_a_warning("in.png", "Extra compressed data", PIXELS)


@pytest.mark.parametrize("bits", [2, 8])
@pytest.mark.parametrize("interlaced", [False, True])
def test_an_index_past_the_palette(bits, interlaced):
    indices = PIXELS % 3
    indices[5, 8] = 3
    write_png(indices, bits, interlaced, before=[PALETTE], kind=3)
    assert "past the end of the palette" in refused("in.png")


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        (3, [PALETTE, b"tRNS" + bytes(4)], []),
        (3, [b"tRNS\0", PALETTE], []),
        (3, [PALETTE], [b"tRNS\0"]),
        (3, [PALETTE, b"tRNS\0", b"tRNS\x80"], []),
        (0, [b"tRNS\0"], []),
        (0, [b"tRNS\1\0"], []),
    ],
)
def test_transparency_that_cannot_be_applied(kind, before, after):
    write_png(PIXELS % 3, before=before, after=after, kind=kind)
    assert "tRNS" in refused("in.png")


def test_a_colour_key_beside_an_alpha_channel():
    pixels = noise((3, 3, 2), "uint8")
    assert_read_with_a_warning(write_png(pixels, before=[b"tRNS\0\0"]), "tRNS", pixels)


def test_large_metadata_is_no_damage():
    write_png(PIXELS, before=[b"tEXtHistory\0" + b"x" * 9_000_000])
    assert_same(pool(COPY, "in.png"), PIXELS)


def noisy_jpeg(**options):
    Image.fromarray(noise((192, 192, 3), "uint8")).save("in.jpg", **options)
    return bytearray(Path("in.jpg").read_bytes())


def test_a_scan_that_ends_early():
    content = noisy_jpeg()
    content[1500:1900] = b"\x28\xa2\x8a\x00" * 100  # many empty blocks
    Path("in.jpg").write_bytes(content)
    assert "extraneous bytes" in warning(COPY, "in.jpg", "out.png")


@pytest.mark.parametrize("at", [1000, 4500, 9000, 20000])
def test_a_bad_huffman_code(at):
    content = noisy_jpeg()
    content[at : at + 12] = b"\xff\0" * 6
    Path("in.jpg").write_bytes(content)
    assert "bad Huffman code" in refused("in.jpg")


def test_a_progressive_jpeg_that_lacks_scans():
    content = noisy_jpeg(progressive=True)
    Path("in.jpg").write_bytes(content[: content.rindex(b"\xff\xc4")])
    assert "truncated" in refused("in.jpg")


@pytest.mark.parametrize(
    ("ending", "cause"), [(b"", "Premature end"), (b"\1" * 40 + b"\xff\xd9", "extraneous bytes")]
)
def test_a_whole_scan_with_an_odd_ending(ending, cause):
    content = noisy_jpeg()
    pixels = pool(COPY, "in.jpg")
    Path("in.jpg").write_bytes(content[:-2] + ending)
    assert_read_with_a_warning("in.jpg", cause, pixels)


def test_data_after_a_jpeg_is_no_damage():
    """Phones append a video or a second picture."""
    content = noisy_jpeg()
    pixels = pool(COPY, "in.jpg")
    Path("in.jpg").write_bytes(content + b"trailer" + content)
    assert_same(pool(COPY, "in.jpg"), pixels)
