"""The commands: one for each module in `jobs`. Listing them imports none, so that help is quick."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fabc_dask.settings.command import Command

_JOBS = Path(__file__).parents[1] / "jobs"
declared: dict[str, Command] = {}  # `command` adds each as its module is imported.


def command_names() -> list[str]:
    return sorted(path.stem for path in _JOBS.glob("[!_]*.py"))


def summary_of(name: str) -> str:
    """The first line of the docstring of the command's module."""
    with (_JOBS / f"{name}.py").open(encoding="utf-8") as source:
        return source.readline().strip('"\n')


def load_command(name: str) -> Command:
    import_module(f"fabc_dask.jobs.{name}")
    return declared[name]
