"""A photograph and its anatomy as an OME-Zarr 0.5 image with labels."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np
import zarr
from zarr.abc.buffer import Buffer
from zarr.storage import MemoryStore

from fabc_dask.errors import FabcError
from fabc_dask.store.folder import JOB, Folder

VERSION = "0.5"
CHUNK_SIDE = 1024
CHANNELS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


class Label(NamedTuple):
    """A (y, x) plane of numbers, and the name and RGB colour of each from 1 up."""

    plane: np.ndarray
    colours: Mapping[str, tuple[int, int, int]]


def write_ome_zarr(
    folder: Folder,
    name: str,
    photograph: np.ndarray,
    labels: Mapping[str, Label],
    pixel_size_um: float | None,
) -> None:
    """Write a new image. The same one may be written again, but nothing else is replaced."""
    files: dict[str, Buffer] = {}
    root = zarr.create_group(MemoryStore(files))
    window = {"min": 0, "max": 255, "start": 0, "end": 255}
    channels = [
        {"label": label, "color": colour, "active": True, "window": window}
        for label, colour in CHANNELS.items()
    ]
    omero = {"channels": channels, "rdefs": {"model": "color"}}
    _add_pyramid(root, name, photograph, pixel_size_um, {"omero": omero})
    group = root.create_group("labels", attributes={"ome": {"version": VERSION, "labels": list(labels)}})
    for title, (plane, colours) in labels.items():
        shown = {
            "colors": [{"label-value": n, "rgba": [*rgb, 255]} for n, rgb in enumerate(colours.values(), 1)],
            "properties": [{"label-value": n, "class": called} for n, called in enumerate(colours, 1)],
            "source": {"image": "../../"},
        }
        _add_pyramid(
            group.create_group(title), title, plane.view(np.uint8), pixel_size_um, {"image-label": shown}
        )

    contents = {key: files[key].to_bytes() for key in sorted(files, key=lambda key: key == "zarr.json")}
    is_foreign = set(folder.names()) - {JOB} - {key.partition("/")[0] for key in contents}
    if is_foreign or any(folder.read(key) not in (None, data) for key, data in contents.items()):
        raise FabcError(f"{folder.url} holds something else: remove it, or choose another output")
    for key, data in contents.items():
        folder.write(key, data)
    folder.remove(JOB)


def _add_pyramid(
    group: zarr.Group, name: str, pixels: np.ndarray, pixel_size_um: float | None, more: dict[str, Any]
) -> None:
    """Halve a (y, x) or (y, x, channel) picture until it fits one chunk. A label follows its majority."""
    unit, size, extra = {"unit": "micrometer"} if pixel_size_um else {}, pixel_size_um or 1.0, pixels.ndim - 2
    axes = [{"name": "c", "type": "channel"}] * extra + [
        {"name": axis, "type": "space", **unit} for axis in "yx"
    ]
    datasets = []
    for level in range(1 + max(0, math.ceil(math.log2(max(pixels.shape) / CHUNK_SIDE)))):
        shape = [max(1, side >> level) for side in pixels.shape[:2]]
        reduced = _averaged(pixels, shape) if extra else _commonest(pixels, shape)
        group.create_array(
            str(level),
            data=np.moveaxis(reduced, -1, 0) if extra else reduced,
            chunks=(1,) * extra + (CHUNK_SIDE,) * 2,
            dimension_names=[axis["name"] for axis in axes],
        )
        steps = [size * full / side for full, side in zip(pixels.shape, shape, strict=False)]
        placed = [
            {"type": "scale", "scale": [1.0] * extra + steps},
            {"type": "translation", "translation": [0.0] * extra + [(step - size) / 2 for step in steps]},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": placed})
    pyramid: dict[str, Any] = {"name": name, "axes": axes, "datasets": datasets}
    group.attrs["ome"] = {"version": VERSION, "multiscales": [pyramid], **more}


def _averaged(pixels: np.ndarray, shape: list[int]) -> np.ndarray:
    return cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_AREA)


def _commonest(plane: np.ndarray, shape: list[int]) -> np.ndarray:
    """Averaging the numbers themselves would give a vein an artery's rim."""
    if list(plane.shape) == shape:
        return plane
    shares = [
        _averaged((plane == number) * np.uint8(255), shape) for number in range(1, plane.max(initial=1) + 1)
    ]
    return (1 + np.argmax(shares, axis=0)).astype(np.uint8) * _averaged((plane > 0).view(np.uint8), shape)
