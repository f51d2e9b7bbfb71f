"""How scripts/gpu-check ends its jobs and judges them, shown on jobs that need no GPU."""

import runpy
import sys
import time
import types
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the script is for Linux")


@pytest.fixture
def script():
    return types.SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "scripts/gpu-check"))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_a_job_that_is_out_of_time_leaves_a_traceback_and_no_child(script, tmp_path):
    stubborn = tmp_path / "stubborn.py"
    stubborn.write_text(
        "import signal, subprocess, time\n"
        "signal.signal(signal.SIGINT, signal.SIG_IGN)\n"
        "print(subprocess.Popen(['sh', '-c', 'trap \"\" ABRT; exec sleep 600']).pid)\n"
        "def stuck_here(): time.sleep(600)\n"
        "stuck_here()\n"
    )
    jobs = script.Jobs(tmp_path, time.monotonic() + 8)
    ok, output = jobs.run("stubborn", [sys.executable, stubborn], 600)
    assert not ok and "stopped after" in output and "in stuck_here" in output
    for _ in range(100):
        if not is_running(int(output.split()[0])):
            break
        time.sleep(0.1)
    else:
        pytest.fail("the job's child lives on")
    assert jobs.run("late", ["true"], 600) == (False, "not started, as the time is up")


def test_a_step_whose_tests_all_skipped_has_not_passed(script):
    ran = "..s\n2 passed, 1 skipped in 1s\n"
    assert script.tests_passed({"a": ran, "b": ran}) == "4 tests passed, 2 skipped"
    with pytest.raises(script.Skipped, match="every test of b"):
        script.tests_passed({"a": ran, "b": "ss\n2 skipped in 1s\n"})


def test_failures_come_first_and_a_step_without_time_is_one(script, tmp_path):
    jobs = script.Jobs(tmp_path, time.monotonic() + 600)

    def skips():
        raise script.Skipped("no tool")

    steps = {"a": lambda: "fine", "b": skips, "c": lambda: jobs.end_now() or "", "d": lambda: ""}
    lines = [line.split()[:2] for _, line in script.run_steps(steps, jobs)]
    assert lines == [["d", "FAILED"], ["b", "SKIPPED"], ["a", "passed"], ["c", "passed"]]
