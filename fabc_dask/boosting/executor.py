"""What boosting asks of a cluster."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

# A value that lives on a worker. If the worker dies, the value is computed again from its inputs.
Handle = Any


class Executor(Protocol):
    """Runs functions where the data is. Arguments may be handles, or lists of handles."""

    def submit(self, function: Callable[..., Any], *args: Any) -> Handle:
        """Start a call, and leave its result on a worker."""

    def merge(self, function: Callable[[list[Any]], Any], parts: Sequence[Handle]) -> list[Handle]:
        """Share `parts` out evenly, and combine each worker's share into one value."""

    def run(self, function: Callable[..., Any], shards: Sequence[Handle], *args: Any) -> list[Any]:
        """Call `function(shard, *args)` on each merged value, and bring the results back."""

    def gather(self, handles: Sequence[Handle]) -> list[Any]:
        """Bring values back."""


class SerialExecutor:
    """Runs everything at once, in the calling thread."""

    def submit(self, function: Callable[..., Any], *args: Any) -> Handle:
        return function(*args)

    def merge(self, function: Callable[[list[Any]], Any], parts: Sequence[Handle]) -> list[Handle]:
        return [function(list(parts))]

    def run(self, function: Callable[..., Any], shards: Sequence[Handle], *args: Any) -> list[Any]:
        return [function(shard, *args) for shard in shards]

    def gather(self, handles: Sequence[Handle]) -> list[Any]:
        return list(handles)
