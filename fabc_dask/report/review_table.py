"""What the review page says of a results table. It may have millions of rows, so it is read in pieces."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from pyarrow import default_memory_pool
from pyarrow.parquet import ParquetFile

from fabc_dask.anatomy.quality import GRADES
from fabc_dask.findings.columns import DUPLICATES, MEASURED, REVIEWED, SIZES, dtypes

MOST_ROWS, MOST_CELLS = 200_000, 3_000_000  # That a browser is given.
CELLS_AT_ONCE = 100_000
EXACT_ROWS = 5000  # With more, numbers go to the page as they are shown: a median's neighbours then agree.
BINS, TAIL = 30, 0.005  # The outer bars take in this share beyond each end.
LABELS_KEPT = 1000  # Errors that quote a name are all different.


class Tally:
    """How often the commonest labels occur."""

    def __init__(self) -> None:
        self.total, self._counts = 0, Counter[str]()

    def add(self, labels: pd.Series) -> None:
        self.total += len(labels)
        self._counts.update({str(label): count for label, count in labels.value_counts().items()})
        self._counts = Counter(dict(self._counts.most_common(LABELS_KEPT)))

    def commonest(self, count: int) -> list[tuple[str, int]]:
        top = self._counts.most_common(count)
        rest = self.total - sum(times for _, times in top)
        return [*top, ("others", rest)] if rest else top


class ReviewTable:
    """Counts and histograms of all rows, and the worst rows themselves: the failed, and then by quality."""

    def __init__(self, parquet: BinaryIO) -> None:
        self._file = ParquetFile(parquet, buffer_size=2**16, pre_buffer=False)
        self.total: int = self._file.metadata.num_rows
        names = self._file.schema_arrow.names
        split = names.index(SIZES[-1].name) + 1  # A manifest's column may have a name that the job left free.
        own, unused = names[:split], [name for name in dtypes(DUPLICATES, REVIEWED) if self._is_unused(name)]
        self._texts = [name for name in names[split:] if name not in unused]
        self.judged = "quality" in own
        self._verdicts = ["status", "error", *["quality", "quality_reasons"] * self.judged]
        shown = (column for column in MEASURED if column.heading and column.name in own)
        self._measured = {column: spread for column in shown if (spread := self._histogram(column.name))}
        self.columns = [
            *({"heading": heading} for heading in ("Source", "Quality", "Reasons", *self._texts)),
            *(
                {"heading": each.title, "places": each.places, "whole": whole}
                for each, whole in self._measured.items()
            ),
        ]
        self.counts = Counter(dict.fromkeys((*(GRADES if self.judged else ["ok"]), "failed"), 0))
        self.causes, self.reasons = Tally(), Tally()
        self._listed = self._survey(max(1, min(MOST_ROWS, MOST_CELLS // len(self.columns))))
        self.listed = len(self._listed)

    def rows(self) -> Iterator[pd.DataFrame]:
        """The listed rows in the file's order, with the `columns` and then the rank, where 0 is the worst."""
        ranks = np.argsort(self._listed)
        positions, numbers = self._listed[ranks], [column.name for column in self._measured]
        for piece in self._pieces(["source", *self._verdicts, *self._texts, *numbers]):
            first, last = np.searchsorted(positions, [piece.index[0], piece.index[-1] + 1])
            if len(piece := piece.loc[positions[first:last]]):
                if self.listed > EXACT_ROWS:
                    piece = piece.round({column.name: column.places for column in self._measured})
                rest = (piece[name] for name in (*self._texts, *numbers))
                cells = [piece["source"], *self._outcomes(piece), *rest, ranks[first:last]]
                yield pd.DataFrame(dict(enumerate(cells)))

    def worst_finished(self, count: int) -> list[str]:
        """The sources of the worst rows that have a mask."""
        pieces = self._pieces(["source"])
        wanted = self._finished[:count]
        names = {at: piece.at[at, "source"] for piece in pieces for at in wanted if at in piece.index}
        return [str(names[at]) for at in wanted]

    def _pieces(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        start, rows = 0, max(1, CELLS_AT_ONCE // max(len(names), 4))
        for batch in self._file.iter_batches(rows, columns=names, use_threads=False):
            # A name with a dot in it also selects the columns that start with it.
            piece = batch.select(names).to_pandas(use_threads=False)
            yield piece.set_axis(pd.RangeIndex(start, start := start + len(piece)))
            default_memory_pool().release_unused()

    def _is_unused(self, name: str) -> bool:
        return name in self._file.schema_arrow.names and all(
            piece[name].eq("").all() for piece in self._pieces([name])
        )

    def _outcomes(self, piece: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        """A word for each row, and why."""
        if not self.judged:
            return piece["status"], piece["error"]
        failed = piece["status"] == "failed"
        return piece["quality"].mask(failed, "failed"), piece["quality_reasons"].mask(failed, piece["error"])

    def _survey(self, most: int) -> np.ndarray:
        """Count the outcomes, and return the positions of the `most` worst rows."""
        failures, worst = np.empty(0, np.intp), pd.Series(dtype=float)
        for piece in self._pieces([*self._verdicts, *["quality_score"] * self.judged]):
            outcomes, remarks = self._outcomes(piece)
            failed = outcomes == "failed"
            self.counts.update({str(name): count for name, count in outcomes.value_counts().items()})
            causes = remarks[failed].str.replace(r" \(.*", "", regex=True)
            self.causes.add(causes.str.replace(r"\b\d[\d.,]*", "N", regex=True))
            self.reasons.add(remarks[~failed & (remarks != "")].str.split("; ").explode())
            failures = np.append(failures, piece.index[failed])[:most]
            scores = piece["quality_score"] if self.judged else pd.Series(0.0, piece.index)
            worst = pd.concat([worst, scores[~failed]]).sort_values(kind="stable").iloc[:most]
        self._finished = worst.index.to_numpy(np.intp)
        return np.append(failures, self._finished)[:most]

    def _histogram(self, name: str) -> dict[str, Any] | None:
        """As `histogram` in review.js, which follows the filter."""
        values, count = np.empty(self.total, np.float32), 0
        for piece in self._pieces([name]):
            known = piece[name].dropna()
            values[count : (count := count + len(known))] = known
        if not len(values := values[:count]):
            return None
        values.sort()
        tail = int(TAIL * count)
        low, high = float(values[tail]), float(values[-1 - tail])
        edges = np.searchsorted(values, np.linspace(low, high, BINS + 1, dtype=np.float32)[1:-1])
        median = (float(values[(count - 1) // 2]) + float(values[count // 2])) / 2
        bars = np.diff(edges, prepend=0, append=count).tolist()
        return {"count": count, "low": low, "median": median, "high": high, "bars": bars}
