"""The check on skips in tests/conftest.py."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

NO_DASK = (
    "pytest.skip(\"could not import 'dask': No module named 'dask'\", allow_module_level=True)"
)


@pytest.mark.parametrize(
    ("file", "code", "options", "passes"),
    [
        ("test_b.py", "def test_b(): pytest.skip('needs a GPU')", ["--integrations"], True),
        ("test_b.py", "def test_b(): pytest.xfail('known')", ["--integrations"], True),
        ("test_b.py", "def test_b(): pytest.skip('another reason')", [], False),
        ("test_b.py", NO_DASK, [], True),
        ("test_b.py", NO_DASK, ["--integrations"], False),
        ("conftest.py", NO_DASK, ["--integrations"], False),
    ],
)
def test_only_expected_skips_pass(tmp_path, file, code, options, passes):
    shutil.copy(Path(__file__).parents[1] / "conftest.py", tmp_path)
    (tmp_path / "test_a.py").write_text("def test_a(): pass")
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / file).write_text(f"import pytest\n{code}")
    command = [sys.executable, "-m", "pytest", *options]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == (0 if passes else 1), run.stdout
    assert ("UNEXPECTED SKIP" not in run.stdout) == passes
