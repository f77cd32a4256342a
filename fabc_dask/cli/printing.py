"""Print what a job returned. Each function returns whether any image failed."""

from collections.abc import Iterator, Mapping
from typing import Any

import click

from fabc_dask.settings.command import Command
from fabc_dask.settings.kinds import Role

FAILURES_SHOWN = 10


def print_result(command: Command, given: Mapping[str, Any], result: Any) -> bool:
    """A job that keeps a status returns a summary, with the number `failed` and some `failures` as lines."""
    if isinstance(result, Iterator):  # The steps of a file, each as it ends.
        return sum(print_result(step.declared, step.settings, each) for step, each in result) > 0
    settings = {name: setting.default for name, setting in command.settings.items()} | dict(given)
    folders = [settings[name] for name, each in command.settings.items() if Role.STATUS in each.role]
    if folders and hasattr(result, "iloc"):
        return _print_rows(result, command.says(folders[0], settings))
    for line in result.failures if folders else ():
        click.echo(line, err=True)
    click.echo(command.says(result, settings))
    return bool(folders and result.failed)


def print_json(result: Any) -> bool:
    click.echo(result.to_json())
    for note in result.notes:
        click.echo(note, err=True)
    return False


def _print_rows(table: Any, where: object) -> bool:
    failed = table[table["status"] == "failed"]
    for name, error in zip(failed.iloc[:FAILURES_SHOWN, 0], failed["error"], strict=False):
        click.echo(f"Failed: {error}" if name in error else f"Failed: {name}: {error}", err=True)
    if len(failed) > FAILURES_SHOWN:
        click.echo(f"... and {len(failed) - FAILURES_SHOWN} more", err=True)
    grades = table["quality"].value_counts() if "quality_score" in table else {}
    doubts = ", ".join(f"{grades[grade]} {grade}" for grade in ("poor", "ungradable") if grade in grades)
    click.echo(f"{len(table) - len(failed)} done{doubts and f' ({doubts})'}, {len(failed)} failed: {where}")
    return len(failed) > 0
