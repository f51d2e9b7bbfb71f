"""Names the processor. Apart from machine.py, so that it needs no benchmark build."""

import platform
import re
from pathlib import Path


def processor() -> str:
    path = Path("/proc/cpuinfo")
    cpuinfo = path.read_text() if path.exists() else ""
    facts = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", cpuinfo, re.MULTILINE))
    if "cpu family" not in facts:
        return facts.get("model name", platform.machine())
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"
