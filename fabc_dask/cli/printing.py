"""Print what a job returned. Each function returns whether any image failed."""

from collections.abc import Iterator, Mapping
from typing import Any

import click

from fabc_dask.settings.command import Command
from fabc_dask.settings.kinds import Role, Written


def print_result(command: Command, given: Mapping[str, Any], result: Any) -> bool:
    """A job that keeps a status returns a summary, with the number `failed` and some `failures` as lines."""
    if isinstance(result, Iterator):  # The steps of a file, each as it ends.
        return sum(print_result(step.declared, step.settings, each) for step, each in result) > 0
    settings = {name: setting.default for name, setting in command.settings.items()} | dict(given)
    folders = [settings[name] for name, each in command.settings.items() if Role.STATUS in each.role]
    can_fail = bool(folders) or isinstance(result, Written)
    for line in result.failures if can_fail else ():
        click.echo(line, err=True)
    click.echo(command.says(result, settings))
    return bool(can_fail and result.failed)


def print_json(result: Any) -> bool:
    click.echo(result.to_json())
    for note in result.notes:
        click.echo(note, err=True)
    return False
