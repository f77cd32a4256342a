"""Read a command's settings from its function: types from the signature, and help from the docstring."""

import functools
import inspect
import operator
import re
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from annotated_types import BaseMetadata

from fabc_dask.errors import FabcError, describe_invalid
from fabc_dask.runtime.cluster import Cluster
from fabc_dask.settings.catalogue import declared
from fabc_dask.settings.kinds import PYTHON_ONLY, Option, Role

DEEPEST = 16


@dataclass(frozen=True)
class Setting:
    """One parameter, as far as TOML and a shell can express it."""

    name: str
    types: tuple[Any, ...]  # Of str, int, float, bool, a Literal, list[str] and dict.
    default: Any
    positional: bool
    role: Role
    option: Option
    limits: tuple[BaseMetadata, ...]
    help: str

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty or self.option.required


@dataclass(frozen=True)
class Command:
    name: str
    function: Callable[..., Any]
    says: Callable[[Any, Mapping[str, Any]], object]
    json: bool
    step: bool

    @functools.cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function, annotation_format=Format.STRING).parameters

    @functools.cached_property
    def settings(self) -> dict[str, Setting]:
        helps, names = described(self.function), inspect.unwrap(self.function).__globals__
        settings = {}
        for name, parameter in self.parameters.items():
            if name in ("workers", "cluster"):
                continue
            # One at a time, since `get_type_hints` would need pandas and xarray to be imported.
            parts = list(_parts(eval(parameter.annotation, names)))
            if PYTHON_ONLY not in parts:
                settings[name] = Setting(
                    name,
                    tuple(filter(None, map(_plain, parts))),
                    parameter.default,
                    parameter.kind is not parameter.KEYWORD_ONLY,
                    next((part for part in parts if isinstance(part, Role)), Role(0)),
                    next((part for part in reversed(parts) if isinstance(part, Option)), Option()),
                    tuple(part for part in parts if isinstance(part, BaseMetadata)),
                    helps.get(name, ""),
                )
        return settings

    def check(self, values: Mapping[str, Any], *, strict: bool) -> dict[str, Any]:
        """`values` in their declared types. With `strict` they are a whole step, and none is converted."""
        from pydantic import ConfigDict, ValidationError, create_model

        fields: dict[str, Any] = {}
        for name, setting in self.settings.items():
            if strict or name in values:
                # One path may stand for a list of them.
                kind: Any = functools.reduce(operator.or_, [*setting.types, *[str] * bool(setting.role)])
                fields[name] = (Annotated[kind, *setting.limits, name], ... if setting.required else None)
        model = create_model(self.name, __config__=ConfigDict(extra="forbid", strict=strict), **fields)
        try:
            return model.model_validate(values).model_dump(exclude_unset=True)
        except ValidationError as error:
            known = f" (the settings of {self.name}: {', '.join(self.settings)})" if strict else ""
            raise FabcError(describe_invalid(error) + known) from None

    def call(self, settings: Mapping[str, Any], cluster: Cluster | None, *, load: bool) -> Any:
        """Call the function, with `cluster` and `load` if it takes them."""
        offered = {"cluster": cluster, "load": load}
        return self.function(**settings, **{name: offered[name] for name in offered.keys() & self.parameters})


def command[**P, T](
    *,
    says: Callable[[Any, Mapping[str, Any]], object] = lambda result, _: result,
    json: bool = False,
    step: bool = True,
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a function the command that its module is named after.

    Its parameters are annotated with plain types or those of `kinds`, and explained in the docstring's
    section `Parameters`. Positional ones are the command's arguments, except `out`. The function finds
    `workers` folded into `cluster`.

    `says` turns the result and the settings into what the shell prints. `json` adds `--json`, which prints
    the result's `to_json()`. Unless `step` is false, the command can be a step in a TOML file.
    """

    def declare(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def checked(*arguments: Any, **given: Any) -> T:
            if given.get("workers") is not None:
                given["cluster"] = choose_cluster(given["workers"], given.get("cluster"))
            refuse_deep(given)
            # Python may pass any object for a path, a list or a mapping. The job knows which it takes.
            scalars = {
                name: given[name]
                for name, setting in own.settings.items()
                if given.get(name) is not None and not (setting.role or {list[str], dict} & {*setting.types})
            }
            return function(*arguments, **given | (scalars and own.check(scalars, strict=False)))

        name = function.__module__.rpartition(".")[2]
        own = declared[name] = Command(name, checked, says, json, step)
        return checked

    return declare


def choose_cluster(workers: int | None, cluster: Cluster | None) -> Cluster | None:
    if workers is not None and cluster not in (None, Cluster()):
        raise FabcError("give only one of workers and cluster")
    return cluster if workers is None else Cluster(workers=workers)


def refuse_deep(settings: Mapping[str, Any]) -> None:
    """Refuse nesting so deep that checking or quoting a value could exhaust the stack."""
    for name, value in settings.items():
        level = [value]
        for _ in range(DEEPEST):
            containers = (each for each in level if isinstance(each, dict | list))
            level = [
                item for each in containers for item in (each.values() if isinstance(each, dict) else each)
            ]
        if level:
            raise FabcError(f"{name} is nested too deeply")


def described(function: Callable[..., Any]) -> dict[str, str]:
    """What a docstring in NumPy's style says of each parameter."""
    entries = re.findall(
        r"^(\w+(?:, \w+)*)(?: : .*)?\n((?: {4}.*\n?)+)", inspect.getdoc(function) or "", re.M
    )
    return {name: " ".join(text.split()) for names, text in entries for name in names.split(", ")}


def _parts(annotation: Any) -> Iterator[Any]:
    """The members of an annotation's unions, and its marks."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        for argument in get_args(annotation):
            yield from _parts(argument)
    else:
        yield annotation


def _plain(part: Any) -> Any:
    """The type that stands for `part` in TOML, if any does."""
    if part in (str, int, float, bool) or get_origin(part) is Literal:
        return part
    return {Sequence: list[str], Mapping: dict}.get(get_origin(part))
