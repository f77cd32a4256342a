"""Grids of parameters, as a config spells them."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from fabc_dask.errors import FabcError
from fabc_dask.methods.protocol import Method
from fabc_dask.methods.registry import make_method

MAX_POINTS = 100_000
FORMS = "a list, {from, to, step} or {subsets_of, up_to}"


def expand_grid(method: str, grid: Mapping[str, Any], fixed: Mapping[str, Any]) -> list[Method]:
    """An unfitted method for each distinct combination of the grid's values, with the `fixed` parameters.

    Values are a list, a range `{from, to, step}` with both ends, or `{subsets_of, up_to}`: every subset of
    some values, up to a size.
    """
    if not grid:
        raise FabcError("the grid is empty: give some parameter several values")
    if twice := set(grid) & set(fixed):
        raise FabcError(f"{min(twice)} is both in the grid and fixed")
    axes = {}
    for name, form in grid.items():
        try:
            axes[name] = list(itertools.islice(_values(form), MAX_POINTS + 1))
        except KeyError, TypeError, ValueError, ArithmeticError:
            raise FabcError(f"the grid's {name} is {form!r}, but must be {FORMS}") from None
        if not axes[name]:
            raise FabcError(f"the grid's {name} has no values")
    if math.prod(map(len, axes.values())) > MAX_POINTS:
        raise FabcError(f"the grid has more than {MAX_POINTS:,} points")
    points = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    methods = (make_method(method, {**fixed, **point}) for point in points)
    return list({each.parameters: each for each in methods}.values())


def _values(form: Any) -> Iterator[Any]:
    if not isinstance(form, Mapping):
        if isinstance(form, str):
            raise TypeError
        yield from form
    elif set(form) == {"subsets_of", "up_to"}:
        members = list(itertools.islice(_values(form["subsets_of"]), MAX_POINTS + 1))
        for size in range(1, min(form["up_to"], len(members)) + 1):
            yield from itertools.combinations(members, size)
    elif set(form) <= {"from", "to", "step"}:
        step = form.get("step", 1)
        for i in range(math.floor(round((form["to"] - form["from"]) / step, 9)) + 1):
            yield round(form["from"] + i * step, 12)
    else:
        raise KeyError
