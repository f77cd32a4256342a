"""Jobs described in a TOML file, which is checked whole before any of it runs."""

import inspect
import os
import re
import tomllib
from dataclasses import dataclass
from typing import Any

from fabc_dask.errors import FabcError
from fabc_dask.methods.registry import make_method
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.settings.catalogue import command_names, load_command
from fabc_dask.settings.command import Command, refuse_deep
from fabc_dask.settings.kinds import Location, Role
from fabc_dask.store.folder import absolute, read_file
from fabc_dask.store.models import shipped_models

# The parser needs memory by the square of the number of a key's parts.
ENDLESS_KEY = re.compile(r"(?:\.[^.,\n]+){200}")


@dataclass(frozen=True)
class Step:
    command: str
    settings: dict[str, Any]

    @property
    def declared(self) -> Command:
        return load_command(self.command)

    def run(self, *, load: bool, cluster: Cluster | None = None) -> Any:
        return self.declared.call(self.settings, cluster, load=load)

    def paths(self, role: Role) -> list[str]:
        """The step's paths that have `role`."""
        return [
            path
            for name, setting in self.declared.settings.items()
            for path in _listed(self.settings.get(name, []))
            if role in setting.role and not _is_shipped(path, setting.role)
        ]


def read_config(config: Location) -> list[Step]:
    """The `[[step]]` tables of a file. Relative paths start from the working directory."""
    name = os.fspath(config)
    if (data := read_file(config)) is None:
        raise FabcError(f"{name} does not exist")
    try:
        if ENDLESS_KEY.search(text := data.decode("utf-8-sig")):
            raise RecursionError
        content = tomllib.loads(text)
    except ValueError as error:
        raise FabcError(f"{name} is not valid TOML: {error}") from None
    except RecursionError:
        raise FabcError(f"{name} is nested too deeply") from None
    tables = content.pop("step", None)
    if content or not (
        tables and isinstance(tables, list) and all(isinstance(each, dict) for each in tables)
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


def _check_step(table: dict[str, Any]) -> Step:
    refuse_deep(table)
    name = table.pop("command", None)
    if name not in command_names() or not (command := load_command(name)).step:
        known = ", ".join(each for each in command_names() if load_command(each).step)
        raise FabcError(f"command is {'missing' if name is None else repr(name)}, but must be one of {known}")
    given = command.check(table, strict=True)
    if "style" in given and given["style"] not in (styles := command.settings["style"].option.choices):
        raise FabcError(f"style is {given['style']!r}, but must be one of {', '.join(styles)}")
    if "method" in given:
        make_method(given["method"], given.get("parameters", {}))
    if check := getattr(inspect.getmodule(command.function), "check_settings", None):
        check(**given)
    # A submitted step runs in another working directory, so even a default path is made absolute.
    for key, setting in command.settings.items():
        if setting.role and (value := given.get(key, setting.default)):
            paths = [path if _is_shipped(path, setting.role) else absolute(path) for path in _listed(value)]
            given[key] = paths[0] if isinstance(value, str) else paths
    return Step(name, given)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_shipped(path: str, role: Role) -> bool:
    return Role.MODEL in role and path in shipped_models()
