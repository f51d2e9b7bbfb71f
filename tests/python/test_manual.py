"""The examples in the Python pages of the manual run."""

import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("page", "needs"), [("python.md", []), ("porting.md", []), ("dask.md", ["dask", "xarray"])]
)
def test_examples(page, needs):
    for module in needs:
        pytest.importorskip(module)
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    examples = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert examples
    exec("\n".join(examples), {})
