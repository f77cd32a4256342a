"""Segment and measure files, folders, manifests, stores or URLs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fabc_dask.errors import FabcError
from fabc_dask.findings.examine import Found, examine
from fabc_dask.imaging.fov import find_fov, fov_diameter
from fabc_dask.methods.model import Model
from fabc_dask.methods.unet.method import in_style
from fabc_dask.runtime.batch.engine import Summary
from fabc_dask.runtime.batch.inputs import Input, list_rows, read_row
from fabc_dask.runtime.batch.tables import (
    A_DATAFRAME,
    as_inputs,
    fill_tables,
    present_definitions,
    results_layout,
    sizes,
)
from fabc_dask.runtime.batch.worker import on_pixels
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import DEFAULT_OUT, AnyModel, Inputs, Load, NewResults, Seconds, Style
from fabc_dask.store import urls
from fabc_dask.store.dataset import pixel_digest
from fabc_dask.store.folder import Folder, Location
from fabc_dask.store.lease import Claim
from fabc_dask.store.ledger import Row
from fabc_dask.store.models import DEFAULT_MODEL, load_model, shipped_models
from fabc_dask.store.results import Results
from fabc_dask.store.settings import RECORDS_FORMAT, read_run, read_settings

if TYPE_CHECKING:
    import pandas as pd

SWITCHES = {
    "masks": True,
    "probabilities": False,
    "bright_vessels": False,
    "measurements": True,
    "segments": False,
}


@command()
def segment_files(
    inputs: Inputs | None = None,
    out: NewResults = DEFAULT_OUT,
    *,
    model: AnyModel | None = None,
    style: Style | None = None,
    probabilities: bool | None = None,
    masks: bool | None = None,
    measurements: bool | None = None,
    segments: bool | None = None,
    bright_vessels: bool | None = None,
    remeasure: bool = False,
    readmit: bool = False,
    load: Load = True,
    timeout: Seconds = 120.0,
    workers: int | None = None,
    cluster: Cluster | None = None,
) -> pd.DataFrame | Summary:
    """Segment and measure photographs into a folder, or finish doing so.

    A folder keeps the model and the switches of its first run, so a rerun need not repeat them.

    Parameters
    ----------
    inputs : path, list of paths or DataFrame
        Files, folders, manifests, stores or URLs. By default, those of the folder's last run.
    out : path
        The folder for results. A rerun resumes there.
    model : str, path or Model
        A model file, or the name of a shipped model.
    style : str
        Draw vessels as the observers of this public set did, to compare with published figures.
    probabilities : bool
        Also write each probability map as a grey PNG.
    masks : bool
        Write PNG masks, as is the default. results.zarr has them in any case.
    measurements : bool
        Judge quality, and measure the vessels, as is the default.
    segments : bool
        Also write a table of single vessel segments.
    bright_vessels : bool
        The photographs are angiograms.
    remeasure : bool
        Measure an earlier release's results again, by today's definitions. The masks are kept.
    readmit : bool
        Let withdrawn photographs among the inputs back in.
    load : bool
        Return the rows. Otherwise, return a summary, which takes no memory.
    timeout : float
        Fail an image that takes more seconds than this.
    workers : int, optional
        Run on so many new processes.
    cluster : Cluster, optional
        Run there. By default, on the open Dask client, or else in this process.

    Returns
    -------
    DataFrame
        A row for each input image. The tables in `out` also keep those of earlier inputs.

    Examples
    --------
    >>> table = fabc_dask.segment_files("photographs", "results")
    >>> table["status"].tolist()
    ['ok', 'ok']
    """
    folder = Folder.at(out)
    earlier, last_run = read_settings(folder) or {}, read_run(folder)
    asked = dict(zip(SWITCHES, (masks, probabilities, bright_vessels, measurements, segments), strict=True))
    switches = {name: earlier.get(name, SWITCHES[name]) if on is None else on for name, on in asked.items()}
    if switches["segments"] and not switches["measurements"]:
        raise FabcError("a table of segments needs the measurements")
    given = as_inputs(() if inputs is None else inputs) or _last_inputs(folder, last_run)
    name, loaded = _choose_model(model, folder, earlier, last_run)
    style = style or earlier.get("style")
    settings = {"output": "results", "format": RECORDS_FORMAT, "model": loaded.digest, "style": style}
    definitions = present_definitions() if switches["measurements"] else None
    layout = results_layout({**settings, **switches, "definitions": definitions})
    return fill_tables(
        "segment",
        given,
        list_rows(given, folder),
        _Segment(in_style(loaded, style), layout),
        layout,
        folder,
        about={"model": name, "method": loaded.method},
        readmit=readmit,
        remeasure=remeasure,
        load=load,
        timeout=timeout,
        cluster=cluster,
    )


def _last_inputs(folder: Folder, last_run: Mapping[str, Any]) -> list[str]:
    if not (inputs := last_run.get("inputs")) or A_DATAFRAME in inputs:
        raise FabcError(f"name the photographs to segment: {folder.url} has no run that can be repeated")
    return inputs


def _choose_model(
    model: Location | Model | None, folder: Folder, settings: Mapping[str, Any], last_run: Mapping[str, Any]
) -> tuple[str | None, Model]:
    """The model that was asked for, or else the folder's own, with a name by which it can be found again."""
    if isinstance(model, Model):
        return last_run.get("model") if model.digest == settings.get("model") else None, model
    if model is not None or "model" not in settings:
        name = DEFAULT_MODEL if model is None else os.fspath(model)
        return name if name in shipped_models() else urls.printable(urls.absolute(name)), load_model(name)
    for name in filter(None, [last_run.get("model"), *shipped_models()]):
        with suppress(FabcError):
            if (loaded := load_model(name)).digest == settings["model"]:
                return name, loaded
    was = f" ({last_run['model']}) has changed or moved" if last_run.get("model") else " has no file"
    raise FabcError(f"the model that {folder.url} was made with{was}: give it with --model")


@dataclass(frozen=True)
class _Segment:
    model: Model
    layout: Results
    few = 12

    def run(self, row: Row, claim: Claim) -> dict[str, Any]:
        photograph, fov, pixel_size_um = given = read_row(row)
        settings, measurements = self.layout.settings, None
        values = sizes(photograph) | {name: value for name, value in _besides_pixels(given).items() if value}
        mask = self.layout.kept_mask(claim.folder, row, values)
        with on_pixels():
            planes: dict[str, np.ndarray] = {}
            if mask is None:
                scored = self.model.segment(photograph, fov, bright_vessels=settings["bright_vessels"])
                if settings["probabilities"]:
                    planes["probability"] = scored.probability(as_bytes=True)
                found = Found(scored.mask, scored.fov, scored.fov_diameter, scored.scaled)
                del scored  # Its scores take four bytes a pixel.
            else:
                fov = find_fov(photograph) if fov is None else fov
                found = Found(mask, fov, fov_diameter(fov))
            planes["mask"], values["fov_diameter"] = found.mask, float(found.fov_diameter)
            if settings["measurements"]:
                findings = examine(photograph, found, pixel_size_um, settings["bright_vessels"])
                values, measurements = values | findings.columns(), findings.measurements
                planes |= findings.anatomy.planes()
        claim.check()
        return self.layout.write(claim.folder, row, values, planes, measurements)

    def identify(self, row: Row) -> dict[str, Any]:
        given = read_row(row)
        return {"digest": pixel_digest(given.photograph), **_besides_pixels(given)}


def _besides_pixels(given: Input) -> dict[str, Any]:
    fov_digest = None if given.fov is None else pixel_digest(given.fov)
    return {"fov_digest": fov_digest, "file_pixel_size": given.pixel_size_um}
