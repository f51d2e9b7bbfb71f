"""Every Python example in docs/pytorch.md runs."""

import re
from pathlib import Path

from poolkit.torch import _gpus


def test_examples(monkeypatch):
    monkeypatch.setattr(_gpus, "_obstacle", lambda: None)  # the last example needs no GPU
    monkeypatch.setattr(_gpus, "_enabled", False)
    text = (Path(__file__).parents[3] / "docs" / "pytorch.md").read_text()
    examples = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    exec("\n".join(examples), {})
    assert _gpus.cuda_enabled()
