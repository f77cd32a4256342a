"""The output folders of `segment` and `measure`: how a row's files are written, mended and erased."""

from __future__ import annotations

import logging
import zlib
from collections.abc import Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from fabc_dask.store import corrected, details, png, segments
from fabc_dask.store.folder import Folder
from fabc_dask.store.layout import Verdicts
from fabc_dask.store.ledger import Row
from fabc_dask.store.result_files import (
    MASK,
    NAMES,
    SET_ASIDE,
    aside_key,
    file_name,
    mask_checksum,
    overlay_key,
    png_key,
    salvage_mask,
)
from fabc_dask.store.result_tables import ResultTables

if TYPE_CHECKING:
    from fabc_dask.findings.measurements import Measurements


class Results(ResultTables):
    def kept_mask(self, folder: Folder, row: Row, values: dict[str, Any]) -> np.ndarray | None:
        """The stored mask of a row that only has to be measured again, if its pixels are still the same."""
        if "remeasure" not in row or row.get("was") != values["digest"]:
            return None
        keys = [MASK.file(row["slot"]), *(png_key(column, row["name"]) for column in self.png_columns)]
        return salvage_mask(folder, {**row, "values": values}) if all(map(folder.exists, keys)) else None

    def write(
        self,
        folder: Folder,
        row: Row,
        values: dict[str, Any],
        planes: Mapping[str, np.ndarray],
        measurements: Measurements | None,
    ) -> dict[str, Any]:
        """Write a row's `planes`, by column, and its segments. Return the values to record.

        A person's edit of a PNG is kept. If it was made on another photograph, it is set aside.
        """
        is_same, is_other = row.get("was") == values["digest"], row.get("was") not in (None, values["digest"])
        values = values | ({"definitions": self.definitions} if self.definitions else {})
        for column in self.png_columns + self.anatomy_columns:
            is_anatomy = column in self.anatomy_columns
            key = png_key(column, row["name"])
            if is_other and self.make_way(folder, key):
                values["set_aside"] = f"the photograph has changed since its {column} was edited"
            data = folder.read(key)
            is_ours = data and png.is_sealed(data) and (is_anatomy or not is_same)
            earlier = None if not data or is_ours else png.decode_png(data)
            fits = earlier is not None and earlier.shape == planes["mask"].shape
            if earlier is None or (is_same and not fits):
                if column in planes:
                    folder.write(key, png.png_bytes(planes[column], png.PALETTES.get(column, b"")))
                elif data:
                    folder.remove(key)
            elif not fits:
                raise png.edited_error(key)
            elif data and not png.is_sealed(data):
                values["edited"] = [*values.get("edited", ()), column]
            if is_anatomy and column in planes:
                values[column] = "written"
        if self.has_masks:
            if is_other:
                png.remove_png(folder, overlay_key(row["name"]))
            MASK.write(folder, planes["mask"], row["slot"])
            values["mask_crc"] = mask_checksum(planes["mask"])
        if self.settings["segments"] and measurements:
            folder.write(segments.key(row["slot"]), data := segments.segment_bytes(measurements))
            values["segments_crc"] = zlib.crc32(data)
        return values | (details.packed(measurements) if measurements else {})

    def files(self, row: Row) -> list[str]:
        keys = [png_key(column, row["name"]) for column in self._pictures_of(row)]
        keys += [MASK.file(row["slot"])] * self.has_masks
        return keys + [segments.key(row["slot"])] * self.settings["segments"]

    def _pictures_of(self, row: Row) -> list[str]:
        return self.png_columns + [column for column in self.anatomy_columns if column in row["values"]]

    def places(self, name: str, slot: int) -> list[str]:
        pictures = [*(png_key(column, name) for column in self.png_columns), overlay_key(name)]
        pictures += [png_key(column, name) for column in self.anatomy_columns]
        pictures += [
            corrected.copy_key(column, file_name(name)) for column in corrected.COPIES if self.has_copies
        ]
        pictures += [aside_key(file_name(name))]
        return [segments.key(slot), *([MASK.file(slot), *pictures] if self.has_masks else ())]

    def erase(self, folder: Folder, row: Row) -> None:
        """Only a withdrawal takes a person's edits too, and what was exported into this folder."""
        is_withdrawn = row["status"] == "removing"
        keys = [key for key in self.places_of(row) if is_withdrawn or not key.startswith(f"{SET_ASIDE}/")]
        if is_withdrawn:
            export = f"{file_name(row['name'])}.ome.zarr"
            others = [name for name in folder.names() if name not in NAMES]
            exports = [export, *(f"{name}/{export}" for name in others)]
            keys += [key for key in exports if folder.exists(f"{key}/labels/vessels")]
        for key in keys:
            if is_withdrawn or not key.endswith(".png"):
                folder.remove(key)
            else:
                png.remove_png(folder, key)
            if row["status"] == "dropping":
                self.make_way(folder, key)
            if row["status"] in ("dropping", "removing"):  # Otherwise workers may be writing nearby.
                folder.prune(key)

    def make_way(self, folder: Folder, key: str) -> bool:
        if not (key.endswith(".png") and png.is_edited(folder, key)):
            return False
        kind, file = key.removeprefix(f"{corrected.CORRECTED}/").removesuffix(".png").split("/", 1)
        aside = next(to for n in count(1) if not folder.exists(to := f"{aside_key(file)}/{kind}-{n}.png"))
        folder.move(key, aside)
        logging.getLogger("fabc_dask").warning("an edit of a replaced photograph is now %s", folder / aside)
        return True

    def with_verdicts(self, row: Row, verdicts: Mapping[str, str]) -> Row:
        """`edited` lists the PNGs that are a person's. One that they have put back stays among them."""
        earlier = row["values"].get("edited", [])
        said = {column: verdicts.get(png_key(column, row["name"])) for column in self._pictures_of(row)}
        edited = [
            column for column in said if said[column] == "edited" or (column in earlier and not said[column])
        ]
        return row if edited == earlier else {**row, "values": {**row["values"], "edited": edited}}

    def mend(self, folder: Folder, row: Row) -> Verdicts:
        verdicts: Verdicts = {}
        values, slot = row["values"], row["slot"]
        if self.settings["segments"] and not segments.are_whole(folder, slot, values.get("segments_crc")):
            verdicts[segments.key(slot)] = "lost"
        if not self.has_masks:
            return verdicts
        mask = salvage_mask(folder, row)
        if "mask_crc" not in values and not folder.exists(MASK.file(slot)):
            mask = None  # Format 1 cannot tell an empty mask from a lost one.
        for column in self._pictures_of(row):
            data = folder.read(key := png_key(column, row["name"]))
            grey = png.decode_png(data)
            if data is None or grey is None or grey.shape != (values["height"], values["width"]):
                if column == "mask" and mask is not None:
                    folder.write(key, png.png_bytes(mask))
                verdicts[key] = "restored" if column == "mask" and mask is not None else "lost"
            elif column == "mask" and mask is None and png.is_sealed(data):
                if values.get("mask_crc") in (None, mask_checksum(grey > 0)):
                    MASK.write(folder, mask := grey > 0, slot)
                    verdicts |= {MASK.file(slot): "restored"} if mask.any() else {}
            elif not png.is_sealed(data) or (column == "mask" and np.any((grey > 0) != mask)):
                verdicts[key] = "edited"
        return verdicts | ({MASK.file(slot): "lost"} if mask is None else {})
