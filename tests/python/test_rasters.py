"""docs/rasters.md, and the two examples that it leads to."""

import runpy
import sys
from pathlib import Path

import numpy as np
import poolkit
import pytest
from numpy.testing import assert_array_equal
from test_manual import code_in

pytest.importorskip("dask")

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run_example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    monkeypatch.chdir(tmp_path)
    return run_example


def write_geotiff(path, cells, palette=None, **profile):
    rasterio = pytest.importorskip("rasterio")
    count, height, width = cells.shape
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=cells.dtype, **place, **profile
    ) as raster:
        if palette:
            raster.write_colormap(1, palette)
        raster.write(cells)
    return rasterio


def test_overviews_equal_gdals_average(run, capsys):
    rng = np.random.default_rng(0)
    cells = rng.integers(-400, 400, (2, 272, 2080), "i2")
    cells[rng.random(cells.shape) < 0.3] = cells[:, :40, :40] = -9999
    rasterio = write_geotiff("in.tif", cells, nodata=-9999)
    run("geotiff_overviews.py", "in.tif", "out.tif")
    assert "100%" in capsys.readouterr().out
    with rasterio.open("out.tif") as raster:
        assert (raster.overviews(2), raster.nodata) == ([2, 4, 8, 16], -9999)
        assert_array_equal(raster.read(), cells)
    for number in range(4):
        # Each alone: given several factors, GDAL averages the overview before.
        write_geotiff("gdal.tif", cells, nodata=-9999)
        with rasterio.open("gdal.tif", "r+") as raster:
            raster.build_overviews([2 << number], rasterio.enums.Resampling.average)
        with (
            rasterio.open("out.tif", overview_level=number) as ours,
            rasterio.open("gdal.tif", overview_level=0) as gdals,
        ):
            assert_array_equal(ours.read(), gdals.read(), strict=True)


def test_overviews_of_an_odd_raster_with_a_palette(run, capsys):
    cells = np.random.default_rng(1).choice(np.array([10, 90], "u1"), (1, 301, 515))
    rasterio = write_geotiff("in.tif", cells, {10: (0, 90, 0, 255), 90: (0, 0, 200, 255)})
    run("geotiff_overviews.py", "in.tif", "out.tif")
    with rasterio.open("out.tif", overview_level=1) as overview:
        assert_array_equal(overview.read(), poolkit.mode_pool(cells, 4, rounding="ceil"))
    with pytest.raises(SystemExit):
        run("geotiff_overviews.py", "in.tif", "in.tif")
    assert "already exists" in capsys.readouterr().err


def test_ome_zarr_reads_back(run, capsys):
    models, zarr = pytest.importorskip("ome_zarr_models"), pytest.importorskip("zarr")
    rng = np.random.default_rng(2)
    image = rng.integers(0, 4096, (2, 3, 19, 50, 45), "u2")
    cells = rng.integers(2**32 - 3, 2**32, (2, 1, 19, 50, 45), "u4")
    for name, data in [("image.zarr", image), ("cells.zarr", cells)]:
        zarr.create_array(name, data=data, chunks=(1, 1, 16, 32, 32))
    arguments = ["image.zarr", "cells.zarr", "out.zarr", "--voxel", "2", "0.5", "0.5"]
    run("ome_zarr_pyramid.py", *arguments)
    printed = capsys.readouterr().out
    assert "100%" in printed and "level 4: (2, 3, 2, 4, 3) of uint16" in printed

    root = zarr.open_group("out.zarr", mode="r")
    written = models.open_ome_zarr(root)
    assert written.labels.label_paths == ["cells"]
    scale, shift = written.datasets[0][2].coordinateTransformations
    assert (scale.scale, shift.translation) == ([1, 1, 8, 2, 2], [0, 0, 3, 0.75, 0.75])
    for k in range(5):
        blocks = {"window": (2**k,) * 3, "rounding": "ceil"}
        averages = poolkit.avg_pool(image, **blocks, integer="half_away")
        assert_array_equal(root[str(k)][...], averages, strict=True)
        labels = root[f"labels/cells/{k}"][...]
        assert_array_equal(labels, poolkit.mode_pool(cells, **blocks), strict=True)
    with pytest.raises(SystemExit):
        run("ome_zarr_pyramid.py", *arguments)
    assert "already exists" in capsys.readouterr().err


def test_the_page_runs(tmp_path, monkeypatch):
    for module in ("scipy", "skimage", "xarray", "zarr"):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    exec(code_in("docs/rasters.md", "python"), {})
