"""The one Numba policy."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba

from fabc_dask.errors import FabcError


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk.

    Dask supplies the parallelism. Sums are never reordered, so a pixel's value does not depend on
    where a tile starts.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    try:
        dispatcher: Any = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No writable cache folder, as in a read-only container.
        return cast(Function, numba.njit(**options)(function))
    compile_and_save = dispatcher.compile

    def compile_despite_cache(signature: Any) -> Any:
        with suppress(OSError):  # If only saving failed, as on a full disk, the next call finds the code.
            return compile_and_save(signature)
        try:
            return compile_and_save(signature)
        except OSError as error:
            folder = dispatcher.stats.cache_path
            raise FabcError(f"cannot use Numba's cache in {folder} ({error}): set NUMBA_CACHE_DIR") from None

    dispatcher.compile = compile_despite_cache
    return cast(Function, dispatcher)
