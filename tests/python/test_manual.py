"""The examples in the README and in the Python pages of the manual run."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import poolkit
import pytest
from numpy.testing import assert_array_equal

ROOT = Path(__file__).parents[2]
C_PROGRAM = """
#include <poolkit.h>
#include <stdio.h>
static float x[112 * 112 * 64], y[56 * 56 * 64];
int main(void) {
  if (fread(x, sizeof x, 1, stdin) != 1) return 1;
  {
%s
  }
  return fwrite(y, sizeof y, 1, stdout) != 1;
}
"""


def code_blocks(page):
    """The language and the code of each."""
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def code_in(page, language):
    blocks = [code for name, code in code_blocks(page) if name == language]
    assert blocks
    return "\n".join(blocks)


@pytest.fixture
def build():
    if not (ROOT / "build/release/poolkit").exists():
        pytest.skip("needs the library and the command in build/release")
    return ROOT / "build/release"


@pytest.mark.parametrize(
    ("page", "needs"), [("python.md", []), ("porting.md", []), ("dask.md", ["dask", "zarr"])]
)
def test_examples(page, needs):
    for module in needs:
        pytest.importorskip(module)
    exec(code_in(f"docs/{page}", "python"), {})


def test_the_readme_has_no_block_that_is_not_run():
    assert {language for language, _ in code_blocks("README.md")} == {"c", "python", "sh"}


def test_readme_python():
    torch = pytest.importorskip("torch")
    x = np.random.default_rng(0).random((1, 2, 8, 8), np.float32)
    raster = np.array([[1, np.nan], [2, 6]])
    names = {"x": x, "raster": raster, "model": torch.nn.Sequential(torch.nn.MaxPool2d(2))}
    exec(code_in("README.md", "python"), names)
    assert names["y"].tolist() == names["levels"][0].tolist() == [[3]]
    assert_array_equal(names["model"](torch.from_numpy(x)), poolkit.max_pool(x, 2))


def test_readme_commands(build, tmp_path):
    from PIL import Image

    Image.new("RGB", (64, 48), "teal").save(tmp_path / "photo.jpg")
    lines = code_in("README.md", "sh").splitlines()
    script = "\n".join(line for line in lines if not line.startswith("make "))  # runs these tests
    environment = os.environ | {"PATH": f"{build}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-e", "-c", script], cwd=tmp_path, env=environment, check=True)
    with Image.open(tmp_path / "out.png") as result:
        assert result.size == (32, 24)


def test_readme_c(build, tmp_path):
    (tmp_path / "main.c").write_text(C_PROGRAM % code_in("README.md", "c"))
    library = next(build.glob("**/libpoolkit.so"))
    options = ["-Wall", "-Werror", f"-I{ROOT / 'include'}", f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["cc", *options, "main.c", library], cwd=tmp_path, check=True)
    x = np.random.default_rng(0).random((1, 112, 112, 64), np.float32)
    run = subprocess.run([tmp_path / "a.out"], input=x.tobytes(), capture_output=True, check=True)
    assert run.stderr == b""
    assert run.stdout == poolkit.Layer("tfjs.avgPool(3, 2, 'same')")(x).tobytes()
