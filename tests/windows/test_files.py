"""What cli/system/windows.c does, as seen through the command under Wine."""

import io
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import COMMAND, assert_same, attempt, noise, poolkit, refusal

LAYER = "poolkit.max((1, 2))"
SIZES = pytest.mark.parametrize("rows", [4, 5000], ids=["in memory", "mapped"])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, rows=4, order="C"):
    """Returns what LAYER makes of it. Its bytes include line ends and Ctrl-Z."""
    x = noise((rows, 16384), "uint8")
    np.save(name, np.asarray(x, order=order))
    return np.maximum(x[:, ::2], x[:, 1::2])


@SIZES
@pytest.mark.parametrize("order", "CF")
def test_an_output_replaces_its_input(rows, order):
    expected = save("x.npy", rows, order)
    poolkit("run", LAYER, "x.npy", "x.npy")
    assert_same(np.load("x.npy"), expected)
    assert os.listdir() == ["x.npy"]


@SIZES
def test_pipes_are_binary(rows):
    expected = save("x.npy", rows)
    printed = poolkit("run", LAYER, "-", "-", input=Path("x.npy").read_bytes())
    assert_same(np.load(io.BytesIO(printed)), expected)
    assert os.listdir() == ["x.npy"]


@pytest.mark.parametrize("name", ["caf\u00e9 \u6c60.npy", "sub/y.npy", "sub\\y.npy", "\u6c60" * 80])
def test_names(name):
    os.mkdir("sub")
    expected = save("\u0436.npy")
    poolkit("run", LAYER, "\u0436.npy", name)
    assert_same(np.load(name.replace("\\", "/")), expected)


def test_two_outputs():
    save("x.npy")
    os.mkdir("sub")
    for first, second in ("y.npy", "sub\\..\\Y.NPY"), ("-", "-"):
        assert "both" in refusal("run", LAYER, "x.npy", first, "--indices", second)
    poolkit("run", LAYER, "x.npy", "y.npy", "--indices", "sub/y.npy")
    assert (np.load("y.npy").dtype, np.load("sub/y.npy").dtype) == (np.uint8, np.int64)
    poolkit("run", LAYER, "x.npy", "NUL", "--indices", "NUL")
    assert sorted(os.listdir()) == ["sub", "x.npy", "y.npy"]


@pytest.mark.parametrize(("name", "cause"), [("no/y.npy", "No such"), ("sub", "Is a directory")])
def test_outputs_that_cannot_be_written(name, cause):
    save("x.npy")
    os.mkdir("sub")
    assert cause in refusal("run", LAYER, "x.npy", name)


def test_a_kill_leaves_nothing():
    save("x.npy", 5000)
    words = [COMMAND, "run", "poolkit.lp(31, 1, p=1.5)", "x.npy", "y.npy"]
    with subprocess.Popen(words) as running:
        while os.listdir() == ["x.npy"]:
            assert running.poll() is None
        running.kill()
    poolkit("--version")  # by now Wine has closed the files
    assert os.listdir() == ["x.npy"]


def test_a_star_is_not_expanded():
    Path("1a8a8").touch()
    assert b"1x8x8" in poolkit("bench", LAYER, "--input", "1*8*8")


def test_scan_passes_its_arguments_to_the_python_on_path(monkeypatch):
    shutil.copy(os.environ["ECHO_EXE"], "python.exe")
    assert "python.exe cannot be run" in refusal("scan", "model.onnx", status=2)
    monkeypatch.setenv("WINEPATH", f"{os.environ['WINEPATH']};{os.getcwd()}")
    words = ["a b", "", 'a"b', "c:\\a b\\", 'a\\\\"b', "a\\\\b", "%PATH%", "*"]
    finished = attempt("scan", *words)
    assert (finished.returncode, finished.stdout.decode()) == (7, "|".join(["scan", *words, ""]))
