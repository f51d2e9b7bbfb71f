"""The port that opens docs/porting.md runs, and prints what the page says."""

import re
import subprocess
import sys
from pathlib import Path

from poolkit.__main__ import main

ROOT = Path(__file__).parents[2]


def test_the_page(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/porting.md").read_text()
    blocks = re.findall(r"^```(py|console)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    export, *steps = [code for language, code in blocks if language == "py"]
    prefix = subprocess.check_output([ROOT / "scripts/environment", "torch"], text=True).strip()
    monkeypatch.chdir(tmp_path)
    subprocess.run([f"{prefix}/bin/python", "-c", export], check=True)
    subprocess.run([sys.executable, "-c", "".join(steps)], check=True)
    sessions = [code for language, code in blocks if language == "console"]
    assert sessions
    for session in sessions:
        command, _, shown = session.partition("\n")
        main(command.split()[2:])
        pattern = ".*".join(map(re.escape, shown.split("...\n")))
        assert re.fullmatch(pattern, capsys.readouterr().out, re.DOTALL), command
