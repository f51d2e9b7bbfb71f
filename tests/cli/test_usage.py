import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import COMMAND, ROOT, attempt, poolkit, refusal
from PIL import Image

LAYER = "torch.MaxPool2d(2)"


def test_version():
    assert re.fullmatch(rb"poolkit \d+\.\d+\.\d+\n", poolkit("--version"))


def test_no_arguments_give_the_help_as_a_usage_error():
    finished = attempt()
    assert (finished.returncode, finished.stdout, finished.stderr) == (2, b"", poolkit("--help"))


def test_the_manuals_name_every_command_and_option():
    overview = poolkit("--help").decode()
    usage = overview.split("Examples:")[0]
    commands = re.findall(r"^  (poolkit [a-z]+)", usage, re.MULTILINE)
    assert {"poolkit run", "poolkit grad", "poolkit bench", "poolkit info"} <= set(commands)
    man_page = (ROOT / "cli/poolkit.1").read_text().replace("\\-", "-")
    for manual in man_page, (ROOT / "docs/command-line.md").read_text():
        assert [
            name for name in commands + re.findall(r"--[a-z-]+", usage) if name not in manual
        ] == []
    for command in commands:
        name = command.split()[1]
        assert poolkit(name, "--help") == poolkit("help", name)
        assert poolkit(name, "-h").decode().startswith(f"Usage: {command}")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["pool"], "no command 'pool'"),
        (["run", LAYER, "x.npy"], "needs OUTPUT"),
        (["run", "torch.MaxPool2d(3,", "2)", "x.npy", "y.npy"], "quotes"),
        (["run", LAYER, "x.npy", "y.npy", "--fast"], "no option --fast"),
        (["run", LAYER, "x.npy", "y.npy", "--indices"], "--indices needs a value"),
        (["run", LAYER, "x.npy", "y.npy", "--threads=0"], "--threads is '0'"),
        (["run", LAYER, "x.npy", "y.npy", "--threads", "2\nx"], r"--threads is '2\x0ax'"),
        (["grad", LAYER, "-", "-", "dx.npy"], "both"),
        (["bench", LAYER], "needs --input"),
        (["bench", LAYER, "--input", "1x4x4", "--json=yes"], "takes no value"),
        (["bench", LAYER, "--input", "1x4x4", "--dtype", "complex"], "float32, float64"),
    ],
)
def test_usage_errors(words, cause):
    assert cause in refusal(*words, status=2)


def bench(layer, shape, *options):
    return json.loads(poolkit("bench", layer, "--input", shape, "--json", *options))


@pytest.mark.parametrize(
    "shape",
    [
        "1x3x24x0",
        "1 X 3 \u00d7 24*0",
        "1,3,24,0",
        "1 3 24 0",
        "(1, 3, 24, 0,)",
        "[None, 3, 24, 0]",
        "[null,3,24,0]",
        "(-1, 3L, 24L, 0L)",
        "Nx3x24x0",
        "torch.Size([1, 3, 24, 0])",
        "\ufeff shape=(?,\u00a03, 24, 0)\r\n",
    ],
)
def test_shape_spellings(shape):
    # An empty shape is refused before any timing, by a message that repeats it.
    assert "the shape 1x3x24x0 is empty" in refusal("bench", LAYER, "--input", shape)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ("", "needs a size"),
        ("1x3x", "needs a size at its end"),
        ("1,,3", "needs a size at ',3'"),
        ("1x-3x8", "needs a size at '-3x8'"),
        ("1x3.5x8", "whole sizes"),
        ("[1, None, None, 3]", "only its first size"),
        ("3,1,024,768", "thousands separator"),
        ("3x1,200x800", "changes its separator"),
        ("(1, 3, 8]", "closing bracket"),
        ("1x3x8)", "should have ended"),
        ("1x1x1x1x1x1x1x1x1", "more than 8 axes"),
        ("1x99999999999999999999", "too large"),
        ("4294967296x4294967296", "too many elements"),
    ],
)
def test_bad_shapes(shape, cause):
    assert cause in refusal("bench", LAYER, "--input", shape, status=2)


@pytest.mark.parametrize("options", [[], ["--channels-last", "--backward", "--dtype", "float64"]])
def test_bench_figures_agree(options):
    report = bench("tfjs.maxPool(2, 2, 'valid')", "1x8x6x4", "--threads=1", *options)
    assert (report["input_shape"], report["output_shape"]) == ([1, 8, 6, 4], [1, 4, 3, 4])
    assert report["layer"].startswith("tfjs.maxPool(") and report["threads"] == 1
    assert (report["backward_kernel"] is not None) == bool(options)
    moved = (192 + 48) * (16 if options else 4)
    assert report["gb_per_second"] * report["seconds"] * 1e9 == pytest.approx(moved, rel=1e-4)
    ratio = report["seconds"] / report["floor_seconds"]
    assert report["floor_ratio"] == pytest.approx(ratio, rel=1e-4)


def test_info_counts_the_gpus_or_says_why_there_is_none():
    assert re.search(rb"^CUDA +([1-9]\d* devices?|no: .*CUDA.*)$", poolkit("info"), re.MULTILINE)


def test_bench_and_info_name_the_same_instruction_set():
    isa = re.search(rb"instruction set +(\S+)", poolkit("info"))[1]
    text = poolkit("bench", LAYER, "--input=2x64x8x8", "--channels-last")
    assert re.search(rb"kernel +" + isa, text)
    assert b"channels last" in text and b"GB/s" in text and b"x the floor" in text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([LAYER, "--input", "1x4x4", "--dtype", "int8", "--backward"], "no gradient"),
        ([LAYER, "--input", "1000x1000x100000x1000"], "GB of memory"),
        (["poolkit.max(2)", "--input", "4x4", "--channels-last"], "channel axis"),
        (["torch.Nothing(2)", "--input", "1x4x4"], "Nothing"),
    ],
)
def test_bench_refusals(words, cause):
    assert cause in refusal("bench", *words)


def test_layers_lists_every_dialect():
    lines = poolkit("layers").decode().splitlines()
    assert all(re.fullmatch(r"[\w.]+\.\w+\(.*\).*", line) for line in lines)
    assert {"megengine", "tfjs", "bigdl", "tinytensor", "loco", "poolkit"} <= {
        line.split(".")[0] for line in lines
    }


def test_text_that_cannot_be_printed_is_a_failure():
    with open("/dev/full", "wb") as full:
        assert "No space left" in refusal("layers", stdout=full)


def test_a_build_without_image_libraries_says_so():
    bare = os.environ["POOLKIT_COMMAND_WITHOUT_IMAGES"]
    np.save("x.npy", np.ones((1, 4, 4), np.uint8))
    poolkit("run", LAYER, "x.npy", "y.npy", command=bare)
    assert np.load("y.npy").shape == (1, 2, 2)
    for name, library in ("x.png", "libpng"), ("x.jpg", "libjpeg"):
        Image.new("L", (4, 4)).save(name)
        message = refusal("run", LAYER, name, "y.npy", command=bare)
        assert f"without {library}" in message and "only .npy" in message
    assert "without libpng" in refusal("run", LAYER, "x.npy", "y.png", command=bare)
    assert b"built without libpng" in poolkit("info", command=bare)


def test_demo():
    demo = [sys.executable, ROOT / "examples/demo.py", COMMAND, "out put"]
    printed = subprocess.run(demo, capture_output=True, text=True, check=True).stdout
    assert printed.count(" ms ") == len(list(Path("out put").iterdir())) - 1
    assert Image.open("out put/input.png").size == (1920, 1080)
    assert Image.open("out put/tinytensor-max.png").size == (960, 540)
