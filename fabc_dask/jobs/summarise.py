"""Give each patient, eye or other group the median and quartiles of its measurements."""

from collections.abc import Callable, Iterator, Sequence
from tempfile import TemporaryFile

import pandas as pd
import pyarrow.parquet as pq

from fabc_dask.errors import FabcError
from fabc_dask.findings.columns import COLUMNS
from fabc_dask.report.groups import Groups
from fabc_dask.report.summary_text import summary_text
from fabc_dask.runtime.batch.refresh import refresh_tables
from fabc_dask.runtime.batch.tables import results_layout
from fabc_dask.runtime.batch.withdrawal import open_removals, store_column_key
from fabc_dask.runtime.progress import logger
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import Columns, InputFolder, Load
from fabc_dask.sources.listing.manifest import column_key
from fabc_dask.store.folder import Folder
from fabc_dask.store.result_files import PARQUET
from fabc_dask.store.settings import read_settings
from fabc_dask.store.spreadsheet import byte_order_mark, csv_part
from fabc_dask.store.summary import SUMMARY, check_summary_is_ours, remove_summary, write_summary

_LIKENESSES: Sequence[Callable[[str], str]] = (str, column_key, store_column_key)
_OUR_GROUPS = ("source", "quality", "eye_side", "centring")


@command()
def summarise(folder: InputFolder, *, by: Columns = (), load: Load = True) -> pd.DataFrame | str:
    """Write summary.csv into a results folder, with one row for each group.

    Failed, rejected and ungradable rows are left out, and a duplicate counts once in a group. A group's
    whole-field values, such as density, come from photographs of one centring.

    Parameters
    ----------
    folder : path
        The output of `segment` or `measure`.
    by : str or list of str
        The columns that make a group, such as patient eye. Without any, all rows are one group.
    load : bool
        Return the table. Otherwise, return the text that the shell prints, which takes no memory.

    Returns
    -------
    DataFrame
        For each group `photographs`, `share_poor`, and each measurement's `_median`, `_q1`, `_q3` and `_n`.
        `attrs["notes"]` says what was left out.

    Examples
    --------
    >>> _ = fabc_dask.segment_files("photographs", "results")
    >>> fabc_dask.summarise("results", by="source")["source"].tolist()
    ['a.png', 'b.png']
    """
    output = Folder.at(folder)
    refresh_tables(output)
    settings = read_settings(output) or {}
    if settings.get("output") not in ("results", "measurements"):
        raise FabcError(f"{output.url} is not the output of `fabc segment` or `fabc measure`")
    if not settings.get("measurements", True):
        raise FabcError(f"{output.url} was made without measurements, so it has nothing to summarise")
    check_summary_is_ours(output)
    if not (stamp := _table_stamp(output)):
        raise FabcError(f"{output.url} is unfinished: run its `fabc segment`, `measure` or `remove` again")
    with output.reading(PARQUET) as data, TemporaryFile() as scratch:
        try:
            names = (file := pq.ParquetFile(data, pre_buffer=False)).schema_arrow.names
            ours = results_layout(settings).own_columns(output, names)
            groups = Groups(file, _find_columns(by, names, output), ours, scratch)
        except ValueError as error:
            raise FabcError(f"{output / PARQUET} is damaged ({error}): run its job again") from None
        write_summary(output, _csv(groups))
        if _table_stamp(output) != stamp:  # It may name a patient who has just been withdrawn.
            remove_summary(output)
            raise FabcError(f"{output.url} changed while it was read: summarise it again")
        if not load:
            text = summary_text(next(groups.pieces()), groups.count, groups.measurements)
            used = f"Used {groups.used.sum():,} of {len(groups.used):,} rows: {output / SUMMARY}"
            return "\n".join([text, *groups.notes, used])
        table = pd.concat(groups.pieces(), ignore_index=True)
    for note in groups.notes:
        logger.warning("%s", note)
    table.attrs["notes"] = groups.notes
    return table


def _table_stamp(folder: Folder) -> str:
    return "" if open_removals(folder).unfinished else folder.stamp(PARQUET)


def _find_columns(by: str | Sequence[str], names: Sequence[str], folder: Folder) -> list[str]:
    """As the table spells them. Commas may part several, and `patient` also finds `Subject ID`."""
    found = []
    for text in [by] if isinstance(by, str) else by:
        for wanted in [text] if text in names else filter(None, text.split(",")):
            matches = ([name for name in names if key(name) == key(wanted)] for key in _LIKENESSES)
            if len(best := next(filter(None, matches), [])) != 1:
                others = ", ".join(name for name in names if name not in COLUMNS or name in _OUR_GROUPS)
                raise FabcError(f"{folder.url} has no column {wanted!r}, though it has {others}")
            found += best
    return list(dict.fromkeys(found))


def _csv(groups: Groups) -> Iterator[bytes]:
    yield byte_order_mark(groups.is_ascii)
    for number, piece in enumerate(groups.pieces()):
        yield csv_part(piece, header=number == 0)
