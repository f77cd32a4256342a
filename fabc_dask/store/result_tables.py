"""The columns of a results folder, and the tables that are written from its rows."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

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
from fabc_dask.store import corrected, details, segments
from fabc_dask.store.arrays import GroupWriter
from fabc_dask.store.folder import Folder
from fabc_dask.store.layout import Layout
from fabc_dask.store.ledger import Ledger, Row
from fabc_dask.store.migrations import COLUMNS_OF_FORMAT_1, kept_columns
from fabc_dask.store.published import Marks, publish_rows
from fabc_dask.store.result_files import (
    CSV,
    MASK,
    PARQUET,
    PNG_FOLDERS,
    SEGMENTED,
    ZARR,
    file_name,
    png_key,
)
from fabc_dask.store.reviews import Reviews
from fabc_dask.store.settings import read_run
from fabc_dask.store.spreadsheet import write_csv_and_parquet
from fabc_dask.store.table import IN_ARRAYS, Table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ResultTables(Layout):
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

    def file_of(self, row: Row) -> str:
        return file_name(row["name"])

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


def _literal(text: str | None) -> str:
    return "NULL" if text is None else f"CAST(x'{text.encode().hex()}' AS TEXT)"
