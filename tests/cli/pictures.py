"""Writes pictures, down to the chunk, and reads back what the command makes of them."""

import struct
import zlib
from pathlib import Path

import numpy as np
from command import COPY, attempt, noise, pool, poolkit
from PIL import Image

SIGNATURE = b"\x89PNG\r\n\x1a\n"

# The first row and column of each interlacing pass, and its steps.
ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def chunk(body):
    """`body` starts with the chunk's name."""
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def chunks_of(name):
    """Each chunk's name and content, in the file's order."""
    content, at, bodies = Path(name).read_bytes(), len(SIGNATURE), []
    while at < len(content):
        end = at + 8 + int.from_bytes(content[at : at + 4], "big")
        bodies.append(content[at + 4 : end])
        at = end + 4
    return bodies


def write_chunks(bodies):
    Path("in.png").write_bytes(SIGNATURE + b"".join(map(chunk, bodies)))
    return "in.png"


def write_png(pixels, bits=8, interlaced=False, claimed_size=None, before=(), after=(), kind=None):
    """Pillow writes neither interlacing nor 16-bit colour. `kind` is the colour type, and `before`
    and `after` are the chunks around the pixels."""

    def packed(row):
        return np.packbits(row.reshape(-1, 1) >> np.arange(bits)[::-1] & 1).tobytes()

    passes = ADAM7 if interlaced else [(0, 0, 1, 1)]
    rows = [b"\0" + packed(row) for y, x, dy, dx in passes for row in pixels[y::dy, x::dx]]
    height, width = claimed_size or pixels.shape[:2]
    kind = kind or [0, 4, 2, 6][np.atleast_3d(pixels).shape[2] - 1]
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, kind, 0, 0, interlaced)
    return write_chunks([header, *before, b"IDAT" + zlib.compress(b"".join(rows)), *after, b"IEND"])


def pool_to_png(layer, source):
    poolkit("run", layer, source, "out.PNG")
    return np.asarray(Image.open("out.PNG"))


def samples(layer, source):
    """A PNG result at its own depth, which Pillow cannot read for 16-bit colour."""
    poolkit("run", layer, source, "out.png")
    return pool(COPY, "out.png")


def warning(*words):
    """The one line that a successful run says."""
    finished = attempt("run", *words)
    message = finished.stderr.decode()
    assert finished.returncode == 0, message
    assert message.startswith("poolkit: warning: ") and message.count("\n") == 1, message
    return message


def smooth_picture(mode="RGB"):
    return Image.fromarray(noise((3, 5, 3), "uint8")).resize((53, 35), Image.BICUBIC).convert(mode)
