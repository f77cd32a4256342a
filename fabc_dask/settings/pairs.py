"""Read the NAME=VALUE pairs of a repeatable option. A pair that makes no sense raises `ValueError`."""

import json
from collections.abc import Sequence
from typing import Any


def _sides(pair: str, form: str) -> tuple[str, str]:
    name, equals, text = pair.partition("=")
    if not equals:
        raise ValueError(f"{pair!r} is not {form}")
    return name.strip(), text


def _parameter(name: str, text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = text
    except RecursionError:
        raise ValueError(f"the value of {name} is nested too deeply") from None
    return {name.replace("-", "_"): value}


def parameters(pairs: Sequence[str]) -> dict[str, Any]:
    """Each value is JSON, or else text."""
    return dict(item for pair in pairs for item in _parameter(*_sides(pair, "NAME=VALUE")).items())


def parameters_by_method(pairs: Sequence[str]) -> dict[str, Any]:
    form = "METHOD.NAME=VALUE or METHOD.SET.NAME=VALUE"
    tables: dict[str, Any] = {}
    for pair in pairs:
        path, text = _sides(pair, form)
        owner, dot, name = path.rpartition(".")
        if not dot:
            raise ValueError(f"{pair!r} is not {form}")
        method, _, dataset = owner.partition(".")
        table = tables.setdefault(method.lower(), {})
        (table.setdefault(dataset, {}) if dataset else table).update(_parameter(name, text))
    return tables


def splits(pairs: Sequence[str]) -> dict[str, str | int]:
    kinds = {name: kind.strip().lower() for name, kind in (_sides(pair, "SET=KIND") for pair in pairs)}
    return {name: int(kind) if kind.isdecimal() else kind for name, kind in kinds.items()}


def conditions(pairs: Sequence[str]) -> dict[str, list[str]]:
    """All the values that were given for each column, as text."""
    values: dict[str, list[str]] = {}
    for pair in pairs:
        column, text = _sides(pair, "COLUMN=VALUE")
        values.setdefault(column, []).append(text)
    return values
