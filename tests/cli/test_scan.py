"""`scan` hands over to the Python package, for which a small one stands in here."""

import json
import os
import venv
from pathlib import Path

import pytest
from command import attempt, poolkit, refusal

ECHO = "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(int(sys.argv[-1]))"


@pytest.fixture(autouse=True)
def bare_python(tmp_path, monkeypatch):
    venv.create("bare", symlinks=True)
    monkeypatch.setenv("PATH", str(tmp_path / "bare/bin"))
    monkeypatch.delenv("PYTHONPATH", raising=False)


def write_package(folder, init="", main=ECHO):
    package = Path(folder, "poolkit")
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(init)
    if main:
        (package / "__main__.py").write_text(main)


def install(**files):
    write_package(next(Path("bare/lib").glob("*/site-packages")), **files)


@pytest.mark.parametrize("status", [0, 1, 2])
def test_arguments_and_status_pass_unchanged(status):
    install()
    words = ["a b'\".onnx", "--new", "$(x)", "", "\u00e9", "--", "--help", str(status)]
    finished = attempt("scan", *words)
    assert (finished.returncode, json.loads(finished.stdout)) == (status, ["scan", *words])


def test_the_current_directory_is_not_imported_from():
    write_package(".", init="print('the wrong package')")
    for name in "json", "runpy", "importlib", "linecache":
        Path(f"{name}.py").write_text("print('the wrong module')")
    assert "No module named 'poolkit'" in refusal("scan", "model.onnx", status=2)
    install()
    assert poolkit("scan", "0") == b'["scan", "0"]\n'


@pytest.mark.parametrize(
    ("files", "cause"), [({"init": "import numpy"}, "'numpy'"), ({"main": None}, "too old")]
)
def test_a_package_that_cannot_scan(files, cause):
    install(**files)
    message = refusal("scan", "model.onnx", status=2)
    assert cause in message and os.path.abspath("bare/bin/python3") in message


def test_without_python(monkeypatch):
    monkeypatch.setenv("PATH", os.getcwd())
    assert "python3 cannot be run" in refusal("scan", "model.onnx", status=2)
    assert b"--against" in poolkit("scan", "model.onnx", "--help")
