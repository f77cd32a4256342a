"""Find a method by name. The method `x` is the class `X` in its module."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fabc_dask.errors import FabcError, describe_invalid

if TYPE_CHECKING:
    from fabc_dask.methods.protocol import Method

_MODULES = {
    "unet": "unet.method",
    "cascade": "cascade.method",
    "fabc": "fabc",
    **{name: f"classic.{name}" for name in ("soares", "sofka", "bankhead", "nguyen")},
}
METHODS = tuple(_MODULES)


def method_type(name: str) -> type[Method]:
    if name not in METHODS:
        raise FabcError(f"there is no method {name!r}: choose from {', '.join(METHODS)}")
    return getattr(import_module(f"fabc_dask.methods.{_MODULES[name]}"), name.capitalize())


def make_method(name: str, parameters: Mapping[str, Any], learned: Mapping[str, Any] | None = None) -> Method:
    from pydantic import ValidationError

    kind = method_type(name)
    try:
        checked = kind.parameter_type.model_validate(dict(parameters))
    except ValidationError as error:
        known = ", ".join(kind.parameter_type.model_fields)
        raise FabcError(f"parameters of {name} ({known}): {describe_invalid(error)}") from None
    return kind(checked, learned)
