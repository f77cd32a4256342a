"""The one Numba policy."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, update_wrapper
from typing import Any, cast

from fabc_dask.errors import FabcError


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk.

    Dask supplies the parallelism. Sums are never reordered, so a pixel's value does not depend on
    where a tile starts.
    """
    return cast(Function, update_wrapper(_Kernel(function), function))


class _Kernel:
    """Importing Numba takes half a second, so it waits until a kernel is called."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.dispatcher(*arguments, **named)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    @property
    def _numba_type_(self) -> Any:
        """How Numba recognises a kernel that another one calls."""
        from numba import typeof

        return typeof(self.dispatcher)

    @cached_property
    def dispatcher(self) -> Any:
        import numba

        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
        try:
            dispatcher: Any = numba.njit(cache=True, **options)(self._function)
        except RuntimeError:  # No writable cache folder, as in a read-only container.
            return numba.njit(**options)(self._function)
        compile_and_save = dispatcher.compile

        def compile_despite_cache(signature: Any) -> Any:
            with suppress(OSError):  # If only saving failed, as on a full disk, the next call finds the code.
                return compile_and_save(signature)
            try:
                return compile_and_save(signature)
            except OSError as error:
                folder = dispatcher.stats.cache_path
                raise FabcError(
                    f"cannot use Numba's cache in {folder} ({error}): set NUMBA_CACHE_DIR"
                ) from None

        dispatcher.compile = compile_despite_cache
        return dispatcher
