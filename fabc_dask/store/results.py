"""The output folders of `segment` and `measure`."""

from __future__ import annotations

import hashlib
import json
import logging
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from fabc_dask.errors import FabcError
from fabc_dask.findings.columns import (
    DUPLICATES,
    LANDMARKS,
    MEASURED,
    PATHS,
    PICTURES,
    QUALITY,
    REVIEWED,
    SIZES,
    TEXT,
    dtypes,
)
from fabc_dask.findings.microns import checked_pixel_size, in_microns
from fabc_dask.store import corrected, details, png, segments
from fabc_dask.store.arrays import ROWS_PER_CHUNK, GroupWriter, plane
from fabc_dask.store.folder import Folder
from fabc_dask.store.layout import Layout, Verdicts
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.migrations import COLUMNS_OF_FORMAT_1, kept_columns
from fabc_dask.store.published import Marks, publish_rows
from fabc_dask.store.reviews import Reviews
from fabc_dask.store.settings import RUN, read_run
from fabc_dask.store.spreadsheet import csv_bytes, csv_part, write_csv_and_parquet
from fabc_dask.store.table import IN_ARRAYS, Table

if TYPE_CHECKING:
    import pandas as pd

    from fabc_dask.findings.measurements import Measurements

SEGMENTED = "results"  # The kind of journal.

ZARR, CSV, PARQUET = "results.zarr", "results.csv", "results.parquet"
PASSED_OVER, REPORT, SET_ASIDE = "passed_over.csv", "report.html", "set-aside"
# By the column that holds the path.
PNG_FOLDERS = {"mask": "masks", "probability": "probabilities", "artery_vein": "artery_vein", "disc": "discs"}
# Those that format 1 left to its users.
NEW_NAMES = (segments.PARQUET, details.CSV, details.PARQUET, corrected.CORRECTED, "artery_vein", "discs")
NAMES = (
    ZARR,
    CSV,
    PARQUET,
    PASSED_OVER,
    RUN,
    REPORT,
    segments.CSV,
    *NEW_NAMES,
    *PNG_FOLDERS.values(),
)

MASK = plane(f"{ZARR}/mask")

LONGEST_NAME_BYTES = 240
_UNFIT = re.compile(r"[\\:\x00-\x1f]")


def png_key(column: str, name: str) -> str:
    return f"{PNG_FOLDERS[column]}/{file_name(name)}.png"


def overlay_key(name: str) -> str:
    return f"overlays/{file_name(name)}.png"


def _aside_key(file: str) -> str:
    return f"{SET_ASIDE}/{file}.edits"


def file_name(name: str) -> str:
    """The source's whole name, so that `a.1.jpg`, `a.2.jpg` and `a.1.tif` stay apart.

    A name that would leave the folder, or is too long, is cut down and marked with its hash.
    """
    parts = name.split("/")
    fits = len(name.encode()) <= 3 * LONGEST_NAME_BYTES and not _UNFIT.search(name)
    if not fits or any(part in ("", ".", "..") or len(part.encode()) > LONGEST_NAME_BYTES for part in parts):
        tail = re.sub(r"[^\w.-]", "_", parts[-1])[-50:]
        name = f"{hashlib.sha256(name.encode()).hexdigest()[:16]}-{tail}"
    return name


def read_mask(folder: Folder, row: Row) -> np.ndarray:
    if (mask := _salvage_mask(folder, row)) is None:
        raise FabcError(f"the mask of {row['name']} is missing or damaged: run `fabc segment` again")
    return mask


def _salvage_mask(folder: Folder, row: Row) -> np.ndarray | None:
    values, slot = row["values"], row["slot"]
    shape = (values["height"], values["width"])
    stored = folder.exists(MASK.file(slot))  # An empty mask has no file.
    mask = MASK.salvage(folder, shape, slot) if stored else np.zeros(shape, bool)
    return mask if mask is not None and values.get("mask_crc") in (None, _checksum(mask)) else None


def _literal(text: str | None) -> str:
    return "NULL" if text is None else f"CAST(x'{text.encode().hex()}' AS TEXT)"


def _checksum(mask: np.ndarray) -> int:
    return zlib.crc32(np.packbits(mask).data)


def write_passed_over(folder: Folder, lines: Iterable[tuple[str, str]]) -> None:
    """`lines` are each a name and a reason."""
    import pandas as pd

    def table(some: list[tuple[str, str]]) -> pd.DataFrame:
        return pd.DataFrame(some, columns=["name", "reason"], dtype="string")

    lines = iter(lines)
    pieces = map(table, iter(lambda: list(islice(lines, ROWS_PER_CHUNK)), []))
    first = csv_bytes(next(pieces, table([])))
    folder.write(PASSED_OVER, chain([first], (csv_part(piece, header=False) for piece in pieces)))


@dataclass(frozen=True)
class Results(Layout):
    """`settings` are the folder's. `pixel_size`, in microns, and `subject` read a manifest's cells."""

    settings: Mapping[str, Any]
    pixel_size: Callable[[Mapping[str, str]], float | None]
    subject: Callable[[Mapping[str, str]], str]
    kind, index = SEGMENTED, "source"

    @property
    def has_masks(self) -> bool:
        return self.settings["output"] == "results"

    @property
    def definitions(self) -> str | None:
        return self.settings.get("definitions")

    @property
    def has_copies(self) -> bool:
        """Whether the folder `corrected` is ours. Format 1's measurements allow no correction."""
        return self.has_masks and bool(self.definitions or not self.settings["measurements"])

    @property
    def png_columns(self) -> list[str]:
        """Those that every finished row has."""
        return [column for column in dtypes(PATHS) if self.settings.get(PNG_FOLDERS[column])]

    @property
    def anatomy_columns(self) -> list[str]:
        """Those that a row has if its values say so."""
        return list(dtypes(PICTURES)) if self.definitions and self.settings.get("masks") else []

    @property
    def columns(self) -> dict[str, str]:
        """The type of each column that comes between a row's outcome and its manifest's cells."""
        found = dtypes(*[PICTURES, QUALITY] * self.has_masks, LANDMARKS, MEASURED)
        if not self.definitions:  # Nothing is measured, or format 1 measured it.
            measured = self.settings.get("measurements", True)
            found = {name: found[name] for name in found if measured and name in COLUMNS_OF_FORMAT_1}
        return dtypes(PATHS * self.has_masks) | found | dtypes(SIZES, DUPLICATES, REVIEWED * self.has_masks)

    def own_columns(self, folder: Folder, published: Collection[str]) -> dict[str, str]:
        """Which of the `published` table's names each column of ours has there."""
        kept, ours = kept_columns(folder), {}
        # A job that was killed may have raised the format, but left the table of format 1.
        is_recent = self.settings["format"] > 1 and DUPLICATES[0].name in published
        for name in ("status", *self.columns):
            shown = f"fabc_{name}" if name in kept and f"fabc_{name}" in published else name
            if shown in published and (is_recent or name in COLUMNS_OF_FORMAT_1):
                ours[name] = shown
        return ours

    def table(
        self,
        ledger: Ledger,
        reviews: Reviews | None = None,
        given: Collection[str] = (),
        columns: Mapping[str, str] | None = None,
    ) -> Table:
        """With `reviews` laid over it, by default the folder's, and at least the manifest's columns `given`.

        Other `columns` than the usual ones are the rows' values as they are.
        """
        reviews = reviews or Reviews(ledger.folder).follow(ledger)

        def revise(number: int, line: str) -> str:
            if not reviews.has(number):
                return line
            row = json.loads(line)
            reviewed = corrected.reviewed_values(reviews, row, self)
            return json.dumps(row | {"values": row.get("values", {}) | reviewed})

        sizes = ", ".join(f"'{name}', json_extract(line, '$.values.{name}')" for name in dtypes(SIZES))
        line = f"iif({self._is_present}, line, json_set(line, '$.values', json_object({sizes})))"
        kept, derive = (
            kept_columns(ledger.folder) if columns is None else (),
            None if columns else self._derive,
        )
        return Table(ledger, self.index, columns or self.columns, kept, derive, given, line, revise)

    @property
    def _is_present(self) -> str:
        """SQL for whether a row was measured by the folder's definitions. Other values are not shown."""
        return f"definitions IS {_literal(self.definitions)}"

    def kept_mask(self, folder: Folder, row: Row, values: dict[str, Any]) -> np.ndarray | None:
        """The stored mask of a row that only has to be measured again, if its pixels are still the same."""
        if "remeasure" not in row or row.get("was") != values["digest"]:
            return None
        keys = [MASK.file(row["slot"]), *(png_key(column, row["name"]) for column in self.png_columns)]
        return _salvage_mask(folder, {**row, "values": values}) if all(map(folder.exists, keys)) else None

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
            values["mask_crc"] = _checksum(planes["mask"])
        if self.settings["segments"] and measurements:
            folder.write(segments.key(row["slot"]), data := segments.segment_bytes(measurements))
            values["segments_crc"] = zlib.crc32(data)
        return values | (details.packed(measurements) if measurements else {})

    def files(self, row: Row) -> list[str]:
        keys = [png_key(column, row["name"]) for column in self._pictures_of(row)]
        keys += [MASK.file(row["slot"])] * self.has_masks
        return keys + [segments.key(row["slot"])] * self.settings["segments"]

    def file_of(self, row: Row) -> str:
        return file_name(row["name"])

    def _pictures_of(self, row: Row) -> list[str]:
        return self.png_columns + [column for column in self.anatomy_columns if column in row["values"]]

    def places(self, name: str, slot: int) -> list[str]:
        pictures = [*(png_key(column, name) for column in self.png_columns), overlay_key(name)]
        pictures += [png_key(column, name) for column in self.anatomy_columns]
        pictures += [
            corrected.copy_key(column, file_name(name)) for column in corrected.COPIES if self.has_copies
        ]
        pictures += [_aside_key(file_name(name))]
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
        aside = next(to for n in count(1) if not folder.exists(to := f"{_aside_key(file)}/{kind}-{n}.png"))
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
        mask = _salvage_mask(folder, row)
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
                if values.get("mask_crc") in (None, _checksum(grey > 0)):
                    MASK.write(folder, mask := grey > 0, slot)
                    verdicts |= {MASK.file(slot): "restored"} if mask.any() else {}
            elif not png.is_sealed(data) or (column == "mask" and np.any((grey > 0) != mask)):
                verdicts[key] = "edited"
        return verdicts | ({MASK.file(slot): "lost"} if mask is None else {})

    def unpublish(self, folder: Folder) -> None:
        folder.remove(f"{ZARR}/zarr.json")

    def publish(self, ledger: Ledger) -> None:
        folder, reviews = ledger.folder, Reviews(ledger.folder).follow(ledger)
        reviews.compact()
        if self.has_copies:
            corrected.write_copies(ledger, reviews, self)
        table = self.table(ledger, reviews)
        is_ascii = table.is_ascii() and reviews.is_ascii()
        if self.settings["segments"]:
            images = self._segment_files(ledger, reviews)
            segments.join_segments(folder, images, is_ascii, of_format_1=not self.definitions)
        if self.definitions:
            packed = self.table(ledger, reviews, columns={details.VALUE: TEXT})
            details.write_details(folder, packed.parts("+status = 'ok'"), is_ascii)
        write_csv_and_parquet(folder, CSV, PARQUET, table.pieces(), is_ascii)
        if not self.has_masks:
            return
        run = {key: value for key, value in read_run(folder).items() if key not in ("inputs", "model")}
        group = GroupWriter(folder, self.index, ledger.count(IN_ARRAYS), "results", run, prefix=f"{ZARR}/")
        group.add_pixels(MASK, table.largest("height", "width"))
        for piece in table.pieces(IN_ARRAYS, "slot"):
            group.add_piece(piece.rename(columns={column: f"{column}_path" for column in dtypes(PATHS)}))
        for stale in set(folder.names(ZARR)) - group.finish():
            folder.remove(f"{ZARR}/{stale}")
        publish_rows(ledger, Marks.of(table, reviews.records))

    def _segment_files(self, ledger: Ledger, reviews: Reviews) -> Iterator[segments.Image]:
        for row in ledger.select(f"status = 'ok' AND {self._is_present}"):
            key, values = segments.key(row["slot"]), row["values"]
            if reviews.has(row["id"]) and "tables" in (correction := reviews.of(row).correction):
                if corrected.is_outdated(correction, self.settings, row):
                    continue
                corrected.kept(ledger.folder, reviews.of(row), correction["tables"])  # Checks the file.
                key, values = reviews.of(row).file_key(correction["tables"]), values | correction["values"]
            size = self.pixel_size(row["columns"])
            yield segments.Image(row["name"], key, size and float(checked_pixel_size(values, size)[0]))

    def _derive(self, piece: pd.DataFrame, cells: pd.DataFrame) -> None:
        """Paths follow from a row's present name, and microns from its present cells."""
        done = piece["status"] == "ok"
        for column in self.png_columns + self.anatomy_columns:
            has = done & (piece[column] != "") if column in self.anatomy_columns else done
            has &= ~(is_corrected := piece[column].str.startswith(corrected.CORRECTED))
            piece[column] = piece[column].where(is_corrected, "")
            piece.loc[has, column] = [png_key(column, name) for name in piece[self.index][has].tolist()]
        if "calibre_um" in piece and (
            names := [name for name in map(str, cells) if self.pixel_size({name: "1"})]
        ):
            given = [self.pixel_size(dict(zip(names, row, strict=True))) for row in cells[names].to_numpy()]
            sizes = np.array(given, float)
            for name, values in in_microns(piece, sizes).items():
                if name in piece:
                    piece.loc[sizes > 0, name] = values[sizes > 0]
