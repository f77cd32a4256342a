"""The types with which job functions annotate their settings, and the marks that those types carry."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args

from annotated_types import Ge, Gt

from fabc_dask.methods.registry import METHODS
from fabc_dask.methods.unet.styles import StyleName
from fabc_dask.settings import pairs

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from fabc_dask.methods.model import Model


class Role(enum.Flag):
    """What a job does with a path."""

    INPUT = enum.auto()  # It must be there before the job starts.
    OUTPUT = enum.auto()
    MODEL = enum.auto()  # It may be the name of a shipped model.
    STATUS = enum.auto()  # The job's status is kept there.


@dataclass(frozen=True)
class Option:
    """How a setting is typed in a shell, where its name and type do not say."""

    metavar: str | None = None
    flag: str | None = None
    choices: Sequence[str] = ()
    parse: Callable[[Sequence[str]], Any] | None = None  # Makes a mapping. Without it, there is no option.
    greedy: bool = False  # It takes every word up to the next option.
    required: bool = False  # Also in TOML, although Python may leave it out.


class Written(list[str]):
    """The paths that a job wrote. Its `failures` say, a line each, what it could not write."""

    failures: Sequence[str] = ()

    @property
    def failed(self) -> int:
        return len(self.failures)


PYTHON_ONLY = object()
DEFAULT_OUT = "fabc-results"

Location = str | os.PathLike[str]
_Store = Union[Location, "xr.Dataset"]
_Model = Union[Location, "Model"]

Inputs = Annotated[Union[Location, Sequence[Location], "pd.DataFrame"], Role.INPUT, Option("INPUT")]
InputFile = Annotated[Location, Role.INPUT]
InputFolder = Annotated[Location, Role.INPUT, Option("DIR")]
InputFolders = Annotated[Sequence[Location], Role.INPUT, Option("DIR")]
OutputFile = Annotated[Location, Role.OUTPUT, Option("FILE")]
OutputFolder = Annotated[Location, Role.OUTPUT, Option("DIR")]
NewResults = Annotated[Location, Role.OUTPUT | Role.STATUS, Option("DIR")]
ChangedResults = Annotated[Location, Role.INPUT | Role.STATUS, Option("DIR")]
RowNames = Annotated[str | Sequence[str], Option("SOURCE")]
Columns = Annotated[str | Sequence[str], Option("COLUMN...", greedy=True)]
Conditions = Annotated[Mapping[str, Any], Option("COLUMN=VALUE", parse=pairs.conditions)]

Store = Annotated[_Store, Role.INPUT]
Stores = Annotated[_Store | Sequence[_Store], Role.INPUT, Option("STORE")]
NamedStores = Annotated[Location | Sequence[Location] | Mapping[str, Any], Role.INPUT, Option("STORE")]
NewStore = Annotated[Location, Role.OUTPUT | Role.STATUS]
ChangedStore = Annotated[Location, Role.INPUT | Role.STATUS]

AnyModel = Annotated[_Model, Role.INPUT | Role.MODEL, Option("MODEL")]
AnyModels = Annotated[Sequence[_Model], Role.INPUT | Role.MODEL, Option("MODEL", "--model")]
NewModel = Annotated[Location, Role.OUTPUT, Option("MODEL", required=True)]
MethodName = Annotated[str, Option(choices=METHODS)]
Style = Annotated[str, Option(choices=get_args(StyleName))]
MethodNames = Annotated[Sequence[str], Option(flag="--method", choices=METHODS)]
Parameters = Annotated[Mapping[str, Any], Option("NAME=VALUE", "--set", parse=pairs.parameters)]
ParametersByMethod = Annotated[
    Mapping[str, Mapping[str, Any]],
    Option("METHOD[.SET].NAME=VALUE", "--set", parse=pairs.parameters_by_method),
]
Grid = Annotated[Mapping[str, Any], Option("NAME=VALUES", parse=pairs.parameters)]
Splits = Annotated[Mapping[str, str | int], Option("SET=KIND", parse=pairs.splits)]

Name = Annotated[str, Option("NAME")]
Seconds = Annotated[float, Gt(0), Option("SECONDS")]
Seed = Annotated[int, Ge(0)]
Load = Annotated[bool, PYTHON_ONLY]
