"""examples/pyramid.py."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("dask")
zarr = pytest.importorskip("zarr")

SCRIPT = str(Path(__file__).parents[2] / "examples" / "pyramid.py")


@pytest.fixture
def build(tmp_path, monkeypatch):
    def run(*options):
        paths = [str(tmp_path / "in.zarr"), str(tmp_path / "out.zarr")]
        monkeypatch.setattr(sys, "argv", [SCRIPT, *paths, "--size", "4", *options])
        runpy.run_path(SCRIPT, run_name="__main__")
        return zarr.open_group(paths[1], mode="r")

    return run


@pytest.mark.parametrize(
    ("dtype", "gap", "metadata", "options"),
    [
        ("f4", np.nan, {}, []),
        ("f4", -9999, {"attributes": {"_FillValue": "AAAAAICHw8A="}}, []),  # as xarray writes it
        ("i2", -9999, {"fill_value": -9999}, []),
        ("i2", -9999, {"fill_value": -9999, "zarr_format": 2}, []),
        ("i8", 2 - 2**63, {"attributes": {"_FillValue": 2 - 2**63}}, []),
        ("u1", 0, {}, ["--nodata", "0"]),
        ("u1", None, {}, []),
    ],
)
def test_levels_skip_gaps(tmp_path, build, dtype, gap, metadata, options):
    cells = np.random.default_rng(6).integers(0, 9, (2, 13, 18)).astype(dtype)
    cells[:, :4, :4] = 0
    gaps = (cells == 0) & (gap is not None)
    cells[gaps] = gap or 0
    zarr.create_array(tmp_path / "in.zarr", data=cells, chunks=(1, 5, 7), **metadata)
    levels = build(*options)
    assert sorted(levels) == ["2", "4", "8"]
    for factor in (2, 4, 8):
        padding = [(0, 0), (0, -13 % factor), (0, -18 % factor)]
        padded = np.pad(np.where(gaps, np.nan, cells), padding, constant_values=np.nan)
        blocks = np.ma.masked_invalid(padded).reshape(
            2, -1, factor, padded.shape[2] // factor, factor
        )
        means, level = blocks.mean(axis=(2, 4)), levels[str(factor)]
        expected = (means if dtype == "f4" else np.ma.floor(means + 0.5)).astype(dtype)
        assert_allclose(level[:], expected.filled(gap), rtol=1e-6, strict=True)
        assert_allclose(level.fill_value, gap or 0)


def test_refusals_write_nothing(tmp_path, build, capsys):
    zarr.create_array(tmp_path / "in.zarr", data=np.ones((8, 8), "u1"))
    with pytest.raises(SystemExit):
        build("--nodata", "-1")
    assert "nodata is -1" in capsys.readouterr().err
    assert sorted(build()) == ["2"]
    with pytest.raises(SystemExit):
        build()
    assert "already exists" in capsys.readouterr().err
