"""A quick stand-in for a model, and small archives whose files can misbehave.

Run as a module, this is a segmentation job in a process of its own: INPUT OUT OPTIONS_AS_JSON.
"""

import ctypes
import itertools
import json
import os
import pickle
import re
import signal
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import cv2
import numpy as np

from fabc_dask.errors import FabcError
from fabc_dask.jobs import segment
from fabc_dask.runtime.batch import worker
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.settings.steps import Step
from fabc_dask.store.folder import Folder
from fabc_dask.store.settings import RUN

# What a photograph does to the model, by the value of its first pixel.
HANG, CRASH, KILL_WORKER, RAISE = 251, 252, 253, 254


@dataclass(frozen=True)
class FakeModel:
    digest: str = "fake"
    seconds: float = 0.0
    log: str = ""  # A file that gains a byte with each call.
    method = "fake"

    def segment(self, photograph, fov=None, *, bright_vessels=False):
        if self.log:
            with open(self.log, "a") as log:
                log.write(".")
        act = photograph[0, 0, 0]
        if act == HANG:
            re.match(r"(a+)+$", "a" * 100 + "b")  # Holds the GIL, as compiled code may.
        elif act == CRASH:
            ctypes.string_at(0)
        elif act == KILL_WORKER:
            os.kill(os.getppid(), signal.SIGKILL)
            os._exit(1)
        elif act == RAISE:
            raise ZeroDivisionError("a bug")
        time.sleep(self.seconds)
        green = photograph[..., 1]
        fov = np.ones(green.shape, bool) if fov is None else fov
        mask = ((green < 100) != bright_vessels) & fov
        return SimpleNamespace(
            mask=mask,
            fov=fov,
            scaled=None,
            fov_diameter=1.0 * len(green),
            probability=lambda as_bytes: green,
        )


def draw(path, seed=0, shape=(40, 48), act=0):
    """Write a photograph, and return the mask that the fake model finds in it."""
    pixels = np.random.default_rng(seed).integers(0, 250, (*shape, 3), np.uint8)
    pixels[0, 0] = act
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
    return pixels[..., 1] < 100


def draw_archive(folder, count):
    names = [f"{number % 3}/{number:04d}.png" for number in range(count)]
    return {
        name: draw(folder / name, seed, (33 + seed % 7, 40 - seed % 5)) for seed, name in enumerate(names)
    }


def without_children():
    """Images are done in this process, which spares each job the start of a child."""

    class NoChild:
        def __init__(self, function, timeout):
            self.function = pickle.loads(function)

        def __call__(self, row):
            return self.function(row)

        def dismiss(self):
            pass

    return mock.patch.object(worker, "Child", NoChild)


class Killed(BaseException):
    pass


@contextmanager
def killed_after(changes):
    """After so many changes to files, only the lease's succeed. Yields a list of those that did not."""
    steps, happened = itertools.count(), []

    def failing(change):
        def method(folder, key, *arguments):
            if "/leases/" not in key and next(steps) >= changes:
                happened.append(key)
                raise Killed
            return change(folder, key, *arguments)

        return method

    methods = {name: failing(getattr(Folder, name)) for name in ("writing", "create", "move", "remove")}
    with mock.patch.multiple(Folder, **methods), suppress(Killed):
        yield happened


def read_table(out):
    import pandas as pd

    return pd.read_parquet(f"{out}/results.parquet").set_index("source")


def traces(out, *texts):
    """The files whose name or content, unpacked, holds one of the texts."""
    import pandas as pd
    from numcodecs import Zstd

    def content(path):
        data = path.read_bytes() if path.is_file() else b""
        if path.suffix == ".parquet":
            return pd.read_parquet(path).to_csv().encode()
        is_column = data.startswith(b"\x28\xb5\x2f\xfd") and re.fullmatch(r"c\.\d+", path.name)
        return Zstd().decode(data) if is_column else data

    found = {str(path.relative_to(out)): content(path) for path in out.rglob("*")}
    return [
        name for name, data in found.items() if any(text in name or text.encode() in data for text in texts)
    ]


def run(inputs, out, model=None, **options):
    """Nothing is measured in a new folder, unless that or the segments are asked for."""
    if not Folder.at(out).exists(RUN):
        options.setdefault("measurements", bool(options.get("segments")))
    with mock.patch.object(segment, "load_model", return_value=model or FakeModel()):
        return segment.segment_files(inputs, out, model="fake", **options)


@dataclass(frozen=True)
class FakeStep(Step):
    model: FakeModel

    def run(self, load):
        return run(**self.settings, model=self.model)


def assert_complete(out, masks):
    """Every table and every file holds each image once, with the right mask."""
    import fsspec
    import pandas as pd
    import xarray as xr

    table = pd.read_csv(f"{out}/results.csv")
    assert list(table["source"]) == list(read_table(out).index)
    assert sorted(table["source"]) == sorted(masks)
    assert set(table["status"]) <= {"ok"}, set(table["error"])
    stored = xr.open_zarr(f"{out}/results.zarr", chunks=None)["mask"].load()
    assert stored.sizes["source"] == len(masks)
    for row in table.itertuples():
        mask = masks[row.source]
        with fsspec.open(f"{out}/{row.mask}") as file:
            assert np.array_equal(cv2.imdecode(np.frombuffer(file.read(), np.uint8), -1), mask * 255)
        padded = stored.sel(source=row.source).values
        assert np.array_equal(padded[: row.height, : row.width], mask)
        assert padded.sum() == mask.sum()


if __name__ == "__main__":
    from tests.runtime.batch import fakes  # So that workers can import the model by name.

    options = json.loads(sys.argv[3])
    model = fakes.FakeModel(seconds=options.pop("seconds", 0))
    try:
        table = fakes.run(sys.argv[1], sys.argv[2], model, cluster=Cluster(**options))
    except FabcError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    print(*{"dask", "distributed", "xarray"} & set(sys.modules))
    sys.exit(int((table["status"] != "ok").any()))
