"""Errors whose message is meant for the user."""

from typing import Any


class FabcError(Exception):
    """A job cannot run. The message names the file or setting, and the cause."""


class ImageError(FabcError):
    """One image cannot be used. A job over many images records it and goes on."""


def describe_invalid(error: Any) -> str:
    """One line for a pydantic `ValidationError`: each setting, what is wrong with it, and its value."""
    problems = []
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"]))
        if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            problems.append(f"{place} is not a known setting")
        elif problem["type"].startswith("missing"):
            problems.append(f"{place} is missing")
        else:
            problems.append(
                f"{place} is {problem['input']!r}, but {problem['msg'][0].lower()}{problem['msg'][1:]}"
            )
    return "; ".join(problems)
