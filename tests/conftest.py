"""Fails a run that skips a test for a reason that is not listed here."""

import re

import pytest

# Reasons that any run may give.
ALWAYS = [
    "needs (a GPU|a real GPU|two GPUs|there to be no GPU|the emulated back end|JAX on a GPU)",
    "needs a build (without CUDA|of poolkit with CUDA(, and a GPU)?)",
    "needs a GIL",
    "this PyTorch has no TorchScript",
    "could not import '(cupy|jax)'.*",
    "this CuPy has no bfloat16",
    "JAX has no 64-bit types by default",
    "the library has no such views",
    "needs 11 GB of disk: set POOLKIT_SLOW_TESTS=1",
]
# Reasons that are expected only without --integrations.
INTEGRATIONS = [
    "could not import '(dask|distributed|h5py|ome_zarr_models|rasterio|xarray|zarr)[.'].*",
    "could not import '(scipy|skimage)[.'].*",
    "could not import '(ai_edge_litert|onnx|onnxruntime|onnxscript|torch)[.'].*",
    "needs the library and the command in build/release",
]


class SkipCheck:
    def __init__(self, expected):
        self.expected, self.surprises = re.compile("|".join(expected)), []

    def pytest_runtest_logreport(self, report):
        if report.skipped and not hasattr(report, "wasxfail"):
            reason = report.longrepr[2].removeprefix("Skipped: ")
            if not self.expected.fullmatch(reason):
                self.surprises.append(f"{report.nodeid}: {reason}")

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, session):
        if self.surprises:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        for surprise in self.surprises:
            terminalreporter.line(f"UNEXPECTED SKIP {surprise} (see tests/conftest.py)", red=True)


def pytest_addoption(parser):
    parser.addoption(
        "--integrations", action="store_true", help="fail if PyTorch, Dask or the like is missing"
    )


def pytest_configure(config):
    expected = ALWAYS if config.getoption("integrations") else ALWAYS + INTEGRATIONS
    config.pluginmanager.register(SkipCheck(expected))
