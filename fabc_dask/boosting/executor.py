"""What boosting asks of a cluster."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

# A value that lives on a worker. If the worker dies, the value is computed again from its inputs.
Handle = Any


class Sum(NamedTuple):
    """The total of the shards' answers, and the shards that answered None."""

    total: Any = 0
    silent: tuple[Any, ...] = ()

    @classmethod
    def of(cls, answers: Iterable[tuple[Any, Any]]) -> Sum:
        pairs = list(answers)
        values = [value for _, value in pairs if value is not None] or [0]
        return cls(sum(values[1:], values[0]), tuple(shard for shard, value in pairs if value is None))


class Executor(Protocol):
    """Runs functions where the data is. Arguments may be handles, or lists of handles."""

    def submit(self, function: Callable[..., Any], *args: Any) -> Handle:
        """Start a call, and leave its result on a worker."""

    def merge(self, function: Callable[[list[Any]], Any], parts: Sequence[Handle]) -> list[Handle]:
        """Share `parts` out evenly, and combine each worker's share into one value."""

    def add_up(self, function: Callable[..., Any], shards: Sequence[Handle], *args: Any) -> Sum:
        """Sum `function(shard, *args)` over the merged values. It may be called twice on one of them."""

    def drive(self, function: Callable[..., Any], parts: Sequence[Handle]) -> Any:
        """`function(executor, parts)`, over all the workers, or as one task if other folds fill them."""

    def expect(self, *, shared: int = 0, alone: int = 0) -> None:
        """Say how many bytes the work holds: shared out among the workers, and on a single one."""

    def gather(self, handles: Sequence[Handle]) -> list[Any]:
        """Bring values back."""


class SerialExecutor:
    """Runs everything at once, in the calling thread."""

    def submit(self, function: Callable[..., Any], *args: Any) -> Handle:
        return function(*args)

    def merge(self, function: Callable[[list[Any]], Any], parts: Sequence[Handle]) -> list[Handle]:
        return [function(list(parts))]

    def add_up(self, function: Callable[..., Any], shards: Sequence[Handle], *args: Any) -> Sum:
        return Sum.of((shard, function(shard, *args)) for shard in shards)

    def drive(self, function: Callable[..., Any], parts: Sequence[Handle]) -> Any:
        return function(self, parts)

    def expect(self, *, shared: int = 0, alone: int = 0) -> None:
        pass

    def gather(self, handles: Sequence[Handle]) -> list[Any]:
        return list(handles)
