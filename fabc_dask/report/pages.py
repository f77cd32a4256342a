"""What the HTML pages share. Each needs no other file."""

import base64
from collections.abc import Iterator
from typing import Any

import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def embedded(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def render(template: str, **values: Any) -> str:
    return "".join(render_in_parts(template, **values))


def render_in_parts(template: str, package: str = __package__, /, **values: Any) -> Iterator[str]:
    """The templates of another `package` may include those that are here."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = lambda value, form=".4f": "–" if pd.isna(value) else format(value, form)
    return environment.get_template(template).generate(**values)
