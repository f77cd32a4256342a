"""Make a shell command from a job's settings."""

import inspect
from collections.abc import Collection, Sequence
from typing import Any, get_args

import click
from click.core import ParameterSource

from fabc_dask.cli.printing import print_json, print_result
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.settings.catalogue import summary_of
from fabc_dask.settings.command import Command, Setting

CLUSTER_OPTIONS = (
    click.Option(["--workers"], type=click.IntRange(1), metavar="N", help="Start N single-threaded workers."),
    click.Option(["--scheduler"], metavar="ADDRESS", help="Use a running Dask cluster."),
    click.Option(["--scheduler-file"], metavar="FILE", help="The same, by the scheduler's file."),
)
JSON_OPTION = click.Option(["--json"], is_flag=True, help="Print one JSON object in place of the table.")


class _ShellCommand(click.Command):
    """Click gives an option one word, so `--by a b` is read as `--by a --by b`."""

    greedy: Collection[str] = ()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words, flag = list[str](), ""
        for word in args:
            if word.startswith("-"):
                flag = word.partition("=")[0]
            elif flag in self.greedy and words[-1] != flag:
                words.append(flag)
            words.append(word)
        return super().parse_args(ctx, words)


def shell_command(command: Command) -> click.Command:
    def call(
        workers: int | None = None,
        scheduler: str | None = None,
        scheduler_file: str | None = None,
        json: bool = False,
        **options: Any,
    ) -> bool:
        """Return whether any image failed. Only what was typed is passed on."""
        source = click.get_current_context().get_parameter_source
        typed = {
            name: value for name, value in options.items() if source(name) is ParameterSource.COMMANDLINE
        }
        result = command.call(typed, Cluster(workers, scheduler, scheduler_file), load=False)
        return print_json(result) if json else print_result(command, typed, result)

    settings = [each for each in command.settings.values() if each.types != (dict,) or each.option.parse]
    parameters = [_argument(each) if _is_argument(each) else _option(each) for each in settings]
    parameters += [JSON_OPTION] * command.json + [*CLUSTER_OPTIONS] * ("cluster" in command.parameters)
    prose = (inspect.getdoc(command.function) or "").partition("\n\nParameters\n")[0].split("\n\n")[1:]
    arguments = [f"{_metavar(each)}: {each.help}" for each in filter(_is_argument, settings)]
    text = "\n\n".join([summary_of(command.name), *prose, *arguments])
    shell = _ShellCommand(command.name, callback=call, params=parameters, help=text)
    shell.greedy = [_flag(each) for each in settings if each.option.greedy]
    return shell


def _flag(setting: Setting) -> str:
    return setting.option.flag or f"--{setting.name.replace('_', '-')}"


def _is_argument(setting: Setting) -> bool:
    return setting.positional and setting.name != "out"


def _metavar(setting: Setting) -> str:
    return setting.option.metavar or ("N" if int in setting.types else setting.name.upper())


def _argument(setting: Setting) -> click.Parameter:
    many = list[str] in setting.types
    shown = _metavar(setting) + "..." * many
    return click.Argument(
        [setting.name],
        nargs=-1 if many else 1,
        required=setting.required,
        metavar=shown if setting.required else f"[{shown}]",
    )


def _option(setting: Setting) -> click.Parameter:
    flag, kind = _flag(setting), setting.types[0]
    if kind is bool:
        flags = flag if setting.default is False else f"{flag}/--no-{flag[2:]}"
        return click.Option([flags, setting.name], is_flag=True, help=setting.help)

    def parse(_: click.Context, __: click.Parameter, values: Sequence[str]) -> Any:
        try:
            return setting.option.parse(values) if setting.option.parse else values
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    many = bool({list[str], dict} & {*setting.types})
    choices = setting.option.choices or (() if many else get_args(kind))
    default = f"{setting.default:g}" if isinstance(setting.default, float) else setting.default
    remark = " Repeatable." if many else f" By default, {default}." * isinstance(default, str | int)
    return click.Option(
        [*["-o"] * (flag == "--out"), flag, setting.name],
        type=click.Choice(choices, case_sensitive=False) if choices else str if many else kind,
        metavar=None if choices else _metavar(setting),
        multiple=many,
        required=setting.required,
        callback=parse,
        help=setting.help + remark,
    )
