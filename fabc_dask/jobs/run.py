"""Jobs described in a TOML file, which is checked whole before any of it runs."""

from __future__ import annotations

import inspect
import os
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from pydantic import ConfigDict, ValidationError, create_model

from fabc_dask.errors import FabcError, describe_invalid
from fabc_dask.methods.registry import make_method
from fabc_dask.runtime.cluster import Cluster, connect
from fabc_dask.runtime.progress import logger
from fabc_dask.store.folder import Location, absolute
from fabc_dask.store.models import shipped_models
from fabc_dask.store.single_file import read_file

# Each command's module and function. Its settings are that function's arguments.
COMMANDS = {
    "ingest": ("ingest", "ingest"),
    "features": ("features", "store_features"),
    "train": ("train", "train"),
    "evaluate": ("evaluate", "evaluate"),
    "crossval": ("crossval", "crossval"),
    "segment": ("segment", "segment_files"),
    "measure": ("measure", "measure_files"),
    "compare": ("compare", "compare"),
    "search": ("search", "search"),
    "select": ("select", "select_features"),
}


@dataclass(frozen=True)
class Step:
    command: str
    settings: dict[str, Any]

    def run(self, cluster: Cluster | None = None) -> Any:
        return _function(self.command)(**self.settings, cluster=cluster)


def run(config: Location, *, cluster: Cluster | None = None) -> list[Any]:
    """Run the steps of a TOML file in order, and return what each one's function does."""
    return [result for _, result in run_steps(read_config(config), cluster)]


def run_steps(steps: Sequence[Step], cluster: Cluster | None = None) -> Iterator[tuple[Step, Any]]:
    """Run the steps on one cluster, and yield each with its result."""
    with connect(cluster):
        for number, step in enumerate(steps, 1):
            logger.info("step %d of %d: %s", number, len(steps), step.command)
            yield step, step.run()


def read_config(config: Location) -> list[Step]:
    """The `[[step]]` tables of a file. Relative paths start from the working directory."""
    name = os.fspath(config)
    if (data := read_file(config)) is None:
        raise FabcError(f"{name} does not exist")
    try:
        content = tomllib.loads(data.decode("utf-8-sig"))
    except ValueError as error:
        raise FabcError(f"{name} is not valid TOML: {error}") from None
    tables = content.pop("step", None)
    if (
        content
        or not tables
        or not isinstance(tables, list)
        or not all(isinstance(table, dict) for table in tables)
    ):
        stray = f", not {next(iter(content))!r}" if content else ""
        raise FabcError(f"{name} must consist of [[step]] tables{stray}")
    steps = []
    for number, table in enumerate(tables, 1):
        try:
            steps.append(_check_step(table))
        except FabcError as error:
            raise FabcError(f"{name}, step {number}: {error}") from None
    return steps


def _function(command: str) -> Callable[..., Any]:
    module, name = COMMANDS[command]
    return getattr(import_module(f"fabc_dask.jobs.{module}"), name)


def _check_step(table: dict[str, Any]) -> Step:
    command = table.pop("command", None)
    if not isinstance(command, str) or command not in COMMANDS:
        raise FabcError(f"command is {command!r}, but must be one of {', '.join(COMMANDS)}")
    arguments = dict(inspect.signature(_function(command)).parameters)
    del arguments["cluster"]
    fields: dict[str, Any] = {
        name: (_toml_type(argument), ... if argument.default is argument.empty else argument.default)
        for name, argument in arguments.items()
    }
    try:
        create_model(command, __config__=ConfigDict(extra="forbid", strict=True), **fields).model_validate(
            table
        )
    except ValidationError as error:
        raise FabcError(
            f"{describe_invalid(error)} (the settings of {command}: {', '.join(arguments)})"
        ) from None
    if command == "train" and "out" not in table:
        raise FabcError("out is missing")
    if "method" in table:
        make_method(table["method"], table.get("parameters", {}))
    if check := getattr(inspect.getmodule(_function(command)), "check_settings", None):
        check(**table)
    for name, value in table.items():
        if "PathLike" in str(arguments[name].annotation):
            kept = shipped_models() if name in ("model", "models") else []
            paths = [
                path if path in kept else absolute(path)
                for path in ([value] if isinstance(value, str) else value)
            ]
            table[name] = paths[0] if isinstance(value, str) else paths
    return Step(command, table)


def _toml_type(argument: inspect.Parameter) -> Any:
    """The part of an argument's type that TOML can express."""
    annotation = str(argument.annotation)
    if "PathLike" in annotation:
        return str | list[str] if "Sequence" in annotation else str
    kinds = {
        "Mapping": dict,
        "Sequence[str]": list[str],
        "bool": bool,
        "float": float,
        "int": int,
        "str": str,
    }
    return next(kind for word, kind in kinds.items() if word in annotation)
