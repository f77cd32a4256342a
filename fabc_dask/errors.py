"""Errors whose message is meant for the user."""

import re
from typing import Any

_LOGIN = re.compile(r"(?<!zip)(?<!tar)://[^/\s?]*@")  # in an archive's URL, a member's name comes here
_QUERY = re.compile(r"""(https?://[^?\n]*)\?\S*[^\s'"<>:,.)]""", re.IGNORECASE)


def scrub(text: str) -> str:
    """Remove the login and the query, which may hold a signature, from every URL in a text."""
    return _QUERY.sub(r"\1", _LOGIN.sub("://", text))


class FabcError(Exception):
    """A job cannot run. The message names the file or setting, and the cause, but no URL's secrets."""

    def __str__(self) -> str:
        return scrub(super().__str__())


class ImageError(FabcError):
    """One image cannot be used. A job over many images records it and goes on."""


class NotAnImageError(ImageError):
    """A file holds no picture by its kind, as a DICOM report does. A job passes over it."""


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
