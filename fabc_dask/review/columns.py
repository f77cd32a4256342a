"""One column of a table in memory, in the form in which a million cells are filtered and sorted at once."""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fabc_dask.errors import FabcError
from fabc_dask.report.review_table import BINS, TAIL

Relation = Literal["=", "≠", "<", "≤", ">", "≥", "contains"]
RELATIONS = get_args(Relation)
_COMPARISONS: dict[str, Callable[[Any, float], np.ndarray]] = {
    "=": operator.eq,
    "<": operator.lt,
    "≤": operator.le,
    ">": operator.gt,
    "≥": operator.ge,
}
_OF_TEXTS = {"=": "equal", "<": "less", "≤": "less_equal", ">": "greater", "≥": "greater_equal"}
LABELS_SHOWN = 8


def fold(texts: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_normalize(pc.utf8_trim_whitespace(texts), "NFC"))


def fold_one(text: str) -> str:
    return fold(pa.array([text]))[0].as_py()


def flags(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


class Numbers:
    """NaN is an empty cell."""

    def __init__(self, values: np.ndarray) -> None:
        self.keys = values

    def cells(self, positions: np.ndarray) -> list[Any]:
        return [value if np.isfinite(value) else None for value in self.keys[positions].tolist()]

    def changed(self, cells: dict[int, Any]) -> Numbers:
        values = self.keys.copy()
        values[list(cells)] = np.array(list(cells.values()), float)
        return self if np.array_equal(values, self.keys, equal_nan=True) else Numbers(values)

    def test(self, relation: str, text: str) -> np.ndarray:
        if relation == "=" and not text.strip():
            return np.isnan(self.keys)
        with suppress(ValueError, KeyError):
            return _COMPARISONS[relation](self.keys, float(text.replace(",", ".")))
        raise FabcError(f"it holds numbers, so it cannot be tested by “{relation} {text}”")

    def spread(self, chosen: np.ndarray) -> dict[str, Any]:
        """A histogram of the chosen rows and one of the rest, on the same axis."""
        low, high, bins = self._binned
        both = bins + chosen.view(np.uint8) * np.uint8(BINS + 1)
        counts = np.bincount(both, minlength=2 * (BINS + 1)).reshape(2, -1)[:, :BINS]

        def part(side: int) -> dict[str, Any]:
            count, ends, middles = int(counts[side].sum()), counts[side].cumsum(), []
            for rank in {(count - 1) // 2, count // 2} if count else ():  # Only one bar need be sorted.
                bar = int(np.searchsorted(ends, rank, "right"))
                place = rank - ends[bar] + counts[side, bar]
                middles.append(np.partition(self.keys[both == bar + side * (BINS + 1)], place)[place])
            median = float(np.mean(middles)) if count else None
            return {"count": count, "low": low, "median": median, "high": high, "bars": counts[side].tolist()}

        return {"chosen": part(1), "rest": part(0)}

    @cached_property
    def _binned(self) -> tuple[float, float, np.ndarray]:
        """The axis, and each row's bar. An empty cell is past the last."""
        is_known = np.isfinite(self.keys)
        known = np.sort(self.keys[is_known]) if is_known.any() else np.zeros(1)
        tail = int(TAIL * len(known))
        low, high = float(known[tail]), float(known[-1 - tail])
        bars = ((self.keys - low) * (BINS / (high - low or 1))).clip(0, BINS - 1)
        return low, high, np.where(is_known, bars, BINS).astype(np.uint8)


class Texts:
    """Each row has the code of one of the `labels`, so work is done once for each text, not each cell."""

    def __init__(self, labels: pa.Array, codes: np.ndarray, may_be_numbers: bool = False) -> None:
        self.labels, self.codes, self._may_be_numbers = labels, codes, may_be_numbers

    @classmethod
    def of(cls, cells: pa.ChunkedArray, *, distinct: bool, may_be_numbers: bool) -> Texts:
        if distinct:
            return cls(cells.cast(pa.large_string()).combine_chunks(), np.arange(len(cells)))
        encoded = cells.dictionary_encode().combine_chunks()
        return cls(encoded.dictionary, encoded.indices.to_numpy(), may_be_numbers)

    def cells(self, positions: np.ndarray) -> list[Any]:
        return self.labels.take(self.codes[positions]).to_pylist()

    def changed(self, cells: dict[int, Any]) -> Texts:
        if self.cells(np.array(list(cells), int)) == list(cells.values()):
            return self
        texts = pa.array(list(cells.values()), self.labels.type)
        labels, codes = pc.unique(pa.concat_arrays([self.labels, texts])), self.codes.copy()
        codes[list(cells)] = pc.index_in(texts, labels).to_numpy()
        return Texts(labels, codes)

    @cached_property
    def folded(self) -> pa.Array:
        return fold(self.labels)

    def may_hold(self, word: str) -> bool:
        """Ten times as quick as finding which cells hold a folded word."""
        return word.encode() in self._run_together

    @cached_property
    def _run_together(self) -> bytes:
        return bytes(self.folded.buffers()[-1] or b"")

    @cached_property
    def numbers(self) -> Numbers | None:
        """A manifest's cells count as numbers where they all are numbers."""
        if self._may_be_numbers:
            with suppress(pa.ArrowInvalid):
                given = pc.if_else(pc.equal(self.folded, ""), None, self.folded)
                pc.cast(given[:100], pa.float64())  # A cast goes on to the end after its first failure.
                values = flags(pc.cast(given, pa.float64()))
                if np.isfinite(values).sum() == len(given) - given.null_count > 0:
                    return Numbers(values[self.codes])
        return None

    @cached_property
    def keys(self) -> np.ndarray:
        """Numbers that sort as the cells do."""
        if self.numbers:
            return self.numbers.keys
        ranks = flags(pc.rank(self.folded, tiebreaker="min")).astype(float)
        return np.where(flags(pc.equal(self.folded, "")), np.nan, ranks)[self.codes]

    def test(self, relation: str, text: str) -> np.ndarray:
        if relation == "contains":
            return flags(pc.match_substring(self.folded, fold_one(text)))[self.codes]
        if self.numbers and relation != "=":  # Patient 007 is not patient 7.
            return self.numbers.test(relation, text)
        found = flags(pc.call_function(_OF_TEXTS[relation], [self.folded, pa.scalar(fold_one(text))]))
        return (found if relation == "=" else found & flags(pc.not_equal(self.folded, "")))[self.codes]

    def spread(self, chosen: np.ndarray) -> dict[str, Any]:
        """The commonest labels, each with its count among the chosen rows and among the rest."""
        if self.numbers and len(self.labels) > LABELS_SHOWN:
            return self.numbers.spread(chosen)
        own = np.bincount(self.codes[chosen], minlength=len(self.labels))
        weight = own * (len(chosen) + 1) + self._counts
        top = np.argpartition(-weight, min(LABELS_SHOWN, len(own)) - 1)[:LABELS_SHOWN] if len(own) else own
        top = top[self._counts[top] > 0]
        lines = zip(self.labels.take(top).to_pylist(), own[top], self._counts[top] - own[top], strict=True)
        return {
            "labels": sorted((label, int(count), int(rest)) for label, count, rest in lines),
            "others": int(own.sum() - own[top].sum()),
        }

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.labels))
