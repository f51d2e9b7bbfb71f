"""Writes an image and its labels as an OME-Zarr pyramid. Needs ome-zarr-models and Dask.

    python examples/ome_zarr_pyramid.py image.zarr cells.zarr out.ome.zarr --voxel 0.5 0.1 0.1

Both inputs are Zarr arrays whose axes are time, channel, z, y and x. Neither has to fit in memory.
"""

import argparse
from pathlib import Path

import dask.array as da
import numpy as np
import ome_zarr_models
import poolkit
import zarr
from dask.diagnostics import ProgressBar
from ome_zarr_models.v05.axes import Axis
from ome_zarr_models.v05.image import ImageAttrs
from ome_zarr_models.v05.image_label import ImageLabelAttrs
from ome_zarr_models.v05.labels import LabelsAttrs
from ome_zarr_models.v05.multiscales import Dataset, Multiscale

FACTORS = np.array([1, 1, 2, 2, 2])
AXES = [
    Axis(name="t", type="time"),
    Axis(name="c", type="channel"),
    *(Axis(name=name, type="space", unit="micrometer") for name in "zyx"),
]


def multiscales(count: int, voxel: list[float]) -> list[Multiscale]:
    base = np.array([1, 1, *voxel])
    scales = [base * FACTORS**k for k in range(count)]
    datasets = [  # a coarse voxel's centre is the centre of the voxels that it covers
        Dataset.build(path=str(k), scale=scale.tolist(), translation=((scale - base) / 2).tolist())
        for k, scale in enumerate(scales)
    ]
    return [Multiscale(axes=AXES, datasets=datasets)]


def write_levels(group: zarr.Group, levels: list[da.Array]) -> None:
    names = [axis.name for axis in AXES]
    arrays = [
        group.create_array(
            str(k), shape=y.shape, dtype=y.dtype, chunks=y.chunksize, dimension_names=names
        )
        for k, y in enumerate(levels)
    ]
    with ProgressBar():
        da.store(levels, arrays, lock=False)  # in one call, so that the input is read once


def write(output: Path, image: da.Array, cells: da.Array, count: int, voxel: list[float]) -> None:
    averages = poolkit.pyramid(image, FACTORS, count)
    majorities = poolkit.pyramid(cells, FACTORS, count, reduction="mode")
    root = zarr.open_group(output, mode="w-")
    write_levels(root, [image, *averages])
    write_levels(root.create_group("labels/cells"), [cells, *majorities])
    scales = {"version": "0.5", "multiscales": multiscales(count + 1, voxel)}
    for group, metadata in [
        (root["labels/cells"], ImageLabelAttrs(**scales, **{"image-label": {}})),
        (root["labels"], LabelsAttrs(version="0.5", labels=["cells"])),
        (root, ImageAttrs(**scales)),  # last, so that only a whole pyramid opens as an image
    ]:
        group.attrs["ome"] = metadata.model_dump(mode="json", by_alias=True, exclude_none=True)


def read_back(output: Path) -> None:
    root = zarr.open_group(output, mode="r")
    image = ome_zarr_models.open_ome_zarr(root)  # validates the metadata against the arrays
    for dataset in image.datasets[0]:
        level, cells = root[dataset.path], root[f"labels/cells/{dataset.path}"]
        print(f"level {dataset.path}: {level.shape} of {level.dtype}, labels of {cells.dtype}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("output", type=Path, help="the OME-Zarr image to create")
    parser.add_argument("--levels", type=int, default=4, help="how many follow the base")
    parser.add_argument("--voxel", type=float, nargs=3, default=[1, 1, 1], help="z y x, in µm")
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} already exists")
    try:
        image, cells = (da.from_zarr(path) for path in (arguments.image, arguments.labels))
        write(arguments.output, image, cells, arguments.levels, arguments.voxel)
    except (FileNotFoundError, ValueError) as problem:
        parser.error(str(problem))
    read_back(arguments.output)


if __name__ == "__main__":
    main()
