"""The one Numba policy."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk.

    Dask supplies the parallelism. Sums are never reordered, so a pixel's value does not depend on
    where a tile starts.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No writable cache folder, as in a read-only container.
        return cast(Function, numba.njit(**options)(function))
