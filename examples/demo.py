"""Pools a picture with several frameworks' layers, and times each.

Usage: python3 examples/demo.py PATH_TO_POOLKIT OUTPUT_DIR [IMAGE]
"""

import json
import math
import struct
import subprocess
import sys
import zlib
from pathlib import Path

WIDTH, HEIGHT = 1920, 1080

# A file name, a layer, and whether that layer wants its channels last.
LAYERS = [
    ("tinytensor-max", "tinytensor.MaxPool2d(3, 2, 1)", False),
    ("tinytensor-min", "tinytensor.MinPool2d(3, 2, 1)", False),
    ("tfjs-average", "tfjs.avgPool(5, 1, 'same')", True),
    ("megengine-average", "megengine.AvgPool2d(8)", False),
    ("bigdl-max", "bigdl.SpatialMaxPooling(4, 2, 4, 2).ceil()", False),
    ("loco-average", "loco.AvgPool2D([2, 2], [2, 2], [0, 1, 0, 1], 'Valid')", True),
]


def draw_row(y: int) -> bytearray:
    """A dusk sky whose stars max pooling grows, over hills whose fence min pooling thickens."""
    glow = y / HEIGHT
    row = bytearray([int(20 + 235 * glow), int(24 + 150 * glow**2), int(80 + 30 * glow)]) * WIDTH

    def paint(start: float, end: float, colour: tuple[int, int, int]) -> None:
        first, last = max(0, int(start)), min(WIDTH, int(end))
        if first < last:
            row[3 * first : 3 * last] = bytes(colour) * (last - first)

    def paint_disc(x: int, top: int, radius: int, colour: tuple[int, int, int]) -> None:
        half = math.sqrt(max(0, radius**2 - (y - top - radius) ** 2))
        paint(x - half, x + half, colour)

    if y < 520:
        star = zlib.crc32(str(y * 7919).encode()) % WIDTH
        paint(star, star + 1, (255, 255, 255))
    paint_disc(1300, 480, 150, (255, 226, 140))
    paint_disc(1650, 720, 1300, (96, 62, 104))
    paint_disc(400, 660, 1100, (66, 84, 104))
    paint_disc(1000, 860, 3600, (88, 138, 96))
    if 960 <= y < 1040:
        for post in range(8, WIDTH, 24):
            paint(post, post + (24 if y in (975, 1015) else 1), (12, 12, 16))
    return row


def draw_picture(path: Path) -> None:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + draw_row(y) for y in range(HEIGHT))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR" + struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 2, 0, 0, 0))
        + chunk(b"IDAT" + zlib.compress(rows))
        + chunk(b"IEND")
    )


def call(*words: str | Path) -> bytes:
    finished = subprocess.run(words, stdout=subprocess.PIPE, check=False)
    if finished.returncode != 0:
        sys.exit(1)  # poolkit has said why
    return finished.stdout


def measure(poolkit: str, image: Path) -> tuple[int, int, int, int]:
    """The height, width, channels and bits of the picture as poolkit reads it."""
    png = call(poolkit, "run", "--", "poolkit.max(1)", image, "-")
    if not png.startswith(b"\x89PNG"):
        sys.exit(f"{image} is not a PNG or JPEG image")
    width, height, bits, colour_type = struct.unpack_from(">IIBB", png, 16)
    return height, width, {0: 1, 4: 2, 2: 3, 6: 4}[colour_type], bits


def as_computed(poolkit: str, layer: str, shape: str) -> str:
    """For a PNG, `run` rounds an average of the stored integers, whatever the framework does."""
    report = json.loads(
        call(poolkit, "translate", layer, "--to=poolkit", "--input", shape, "--json")
    )
    neutral = str(report["layer"])
    return neutral[:-1] + ", integer='half_away')" if neutral.startswith("poolkit.avg(") else layer


def main(poolkit: str, folder: Path, image: Path | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if image is None:
        image = folder / "input.png"
        draw_picture(image)
    height, width, channels, bits = measure(poolkit, image)
    alpha = "" if channels % 2 else ", and weighting by alpha"
    print(
        f"Pooling {image} ({width}x{height}). Times leave out reading and writing files{alpha}.\n"
    )
    for name, layer, channels_last in LAYERS:
        output = folder / f"{name}.png"
        call(poolkit, "run", "--", layer, image, output)
        shape = (1, height, width, channels) if channels_last else (1, channels, height, width)
        timed = as_computed(poolkit, layer, str(shape))
        options = ["--input", str(shape), "--dtype", f"uint{bits}", "--channels-last", "--json"]
        timing = json.loads(call(poolkit, "bench", timed, *options))
        print(
            f"{layer}\n  {timing['seconds'] * 1e3:7.2f} ms {timing['gb_per_second']:6.1f} GB/s"
            f"  {timing['kernel']}  -> {output}",
            flush=True,
        )


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    given = sys.argv[3] if len(sys.argv) == 4 else ""
    try:
        main(sys.argv[1], Path(sys.argv[2]), Path(given).expanduser() if given else None)
    except OSError as error:
        sys.exit(str(error))
