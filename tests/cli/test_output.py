"""An output appears whole or not at all."""

import os
import pty
import resource
import signal
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import COMMAND, COPY, assert_same, noise, poolkit, refusal, snapshot, taps

X = noise((90, 80), "uint8")


@pytest.fixture(autouse=True)
def save_input(in_empty_folder):
    np.save("x.npy", X)


def test_the_output_may_be_the_input():
    poolkit("run", "poolkit.max(2)", "x.npy", "x.npy")
    assert_same(np.load("x.npy"), taps(X, 2, 2).max(0).astype(X.dtype))
    assert os.listdir() == ["x.npy"]


@pytest.mark.parametrize(
    ("layer", "name"),
    [(COPY, "x.npy"), (COPY, "new.png"), ("poolkit.max(1, pad=3000)", "x.npy")],
)
def test_a_write_that_fails_harms_nothing(layer, name):
    def limit_files():
        # LLVM's OpenMP needs a file of 1024 bytes to start.
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))

    assert "File too large" in refusal("run", layer, "x.npy", name, preexec_fn=limit_files)


def test_neither_file_appears_if_the_indices_fail():
    assert "No space left" in refusal("run", COPY, "x.npy", "y.npy", "--indices", "/dev/full")
    assert stat.S_ISCHR(os.stat("/dev/full").st_mode)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_harms_nothing(ending):
    np.save("x.npy", noise((400, 400)))
    os.mkfifo("pipe")
    before = snapshot()
    # The indices overfill the pipe, so the command waits with its output written but not named.
    with (
        subprocess.Popen(
            [COMMAND, "run", "poolkit.max(2)", "x.npy", "x.npy", "--indices", "pipe"],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as running,
        open("pipe", "rb", buffering=0) as pipe,
    ):
        assert pipe.read(1)
        running.send_signal(ending)
        assert running.wait() == -ending
    after = snapshot()
    if ending == signal.SIGKILL:  # some file systems have no nameless files
        after = {name: after[name] for name in after if not name.startswith(".poolkit-")}
    assert after == before


def test_a_pipe_is_written_not_replaced():
    os.mkfifo("pipe.npy")
    with subprocess.Popen([COMMAND, "run", COPY, "x.npy", "pipe.npy"]) as running:
        assert Path("pipe.npy").read_bytes() == Path("x.npy").read_bytes()
    assert running.returncode == 0 and Path("pipe.npy").is_fifo()


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_redirected_output_stays_the_same_file(name):
    with open("log", "w+b") as log:
        poolkit("run", COPY, "x.npy", name, stdout=log)
        log.seek(0)
        assert log.read() == Path("x.npy").read_bytes()


@pytest.mark.parametrize("exists", [False, True])
def test_a_link_is_written_through(exists):
    os.mkdir("folder")
    os.symlink("../real.npy", "folder/link.npy")
    if exists:
        Path("real.npy").write_text("old")
    poolkit("run", COPY, "x.npy", "folder/link.npy")
    assert Path("folder/link.npy").is_symlink()
    assert_same(np.load("real.npy"), X)


def test_permissions_follow_the_umask_or_the_old_file():
    poolkit("run", COPY, "x.npy", "y.npy", umask=0o027)
    assert stat.S_IMODE(os.stat("y.npy").st_mode) == 0o640
    poolkit("run", COPY, "x.npy", "y.npy", umask=0)
    assert stat.S_IMODE(os.stat("y.npy").st_mode) == 0o640


def test_the_longest_name():
    poolkit("run", COPY, "x.npy", "y" * 251 + ".npy")
    assert_same(np.load("y" * 251 + ".npy"), X)


@pytest.mark.parametrize(
    ("name", "cause"),
    [(".", "Is a directory"), ("gone/y.npy", "No such file"), ("", "No such file")],
)
def test_places_that_cannot_be_written(name, cause):
    assert cause in refusal("run", COPY, "x.npy", name)


def test_a_terminal_gets_no_binary():
    screen, terminal = pty.openpty()
    assert "is a terminal" in refusal("run", COPY, "x.npy", "-", stdout=terminal)
    os.close(screen)
    os.close(terminal)
