"""What happens to one image, and who is to blame when it goes wrong."""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, cast

import cloudpickle

from fabc_dask.errors import FabcError, ImageError, NotAnImageError
from fabc_dask.runtime.batch.isolation import Child, ChildLostError
from fabc_dask.runtime.cluster import describe_mismatch, package_version
from fabc_dask.store import files
from fabc_dask.store.layout import Layout
from fabc_dask.store.lease import Claim
from fabc_dask.store.ledger import Look, Row

ATTEMPTS = 2

Perform = Callable[[Row], dict[str, Any]]


class Task(Protocol):
    """A job's work on one image. It may be done twice, and must then write the same."""

    @property
    def few(self) -> int:
        """So many images are not worth starting a cluster for."""

    def run(self, row: Row, claim: Claim) -> dict[str, Any]:
        """Write the image's files, after `claim.check()`, and return its values."""

    def identify(self, row: Row) -> dict[str, Any]:
        """Those of the values that stand for all that `run` reads, among them the pixels' `digest`."""


@contextmanager
def on_pixels() -> Iterator[None]:
    """Mark code that touches no storage, so that whatever it raises is about this image alone."""
    try:
        yield
    except FabcError:
        raise
    except Exception as error:
        raise ImageError(f"{type(error).__name__}: {error}") from error


def _perform(task: Task, layout: Layout, claim: Claim, row: Row) -> dict[str, Any]:
    """Answer a look, run the task on a pending row, or clear up after another. Return what the row gains."""
    try:
        if "look" in row:
            return {"look": _look(task, layout, claim, row)}
        if row["status"] == "pending":
            done: Row = {**row, "values": task.run(row, claim)}
            return {
                "status": "ok",
                "values": done["values"],
                "outputs": layout.stamp(done, claim.folder.stamp),
            }
        claim.check()
        layout.erase(claim.folder, row)
        return {}
    except FabcError:
        raise
    except MemoryError as error:
        raise ImageError("out of memory") from error
    except Exception as error:  # Storage that is down, under any library's name for it.
        raise FabcError(f"cannot work on {row['url']}: {type(error).__name__}: {error}") from error


def _look(task: Task, layout: Layout, claim: Claim, source: Row) -> Look:
    look = source["look"].copy()
    if row := look["row"]:
        claim.check()
        look["verdicts"] = layout.mend(claim.folder, row)
        look["outputs"] = layout.stamp(row, claim.folder.stamp)
    if look["read"]:
        try:
            look["content"] = task.identify(source)
        except ImageError:  # Its task will give the cause.
            _check_source_is_reachable(source)
    return look


def _settle(row: Row, claim: Claim, perform: Perform) -> Row:
    """Return the finished row. A `FabcError` means that the image was not at fault."""
    for _ in range(ATTEMPTS):  # One death may be due to a neighbour that took all the memory.
        try:
            return cast(Row, row | perform(row))
        except (ChildLostError, ImageError) as error:
            cause = error
        _check_source_is_reachable(row)
        claim.check()
        if isinstance(cause, ImageError):
            break
    reached = files.printable(row.get("parts", {}).get("photograph", row["url"]))
    return blame(
        row, claim, perform, str(cause).removeprefix(f"{reached}: "), isinstance(cause, NotAnImageError)
    )


def blame(row: Row, claim: Claim, perform: Perform, cause: str, is_no_image: bool = False) -> Row:
    if "look" in row:  # It goes unanswered.
        return row
    row = {**row, "status": "passed over" if is_no_image else "failed", "error": cause}
    try:
        perform(row)
    except ChildLostError as error:
        raise FabcError(f"cannot write to {claim.folder.url}: {error}") from None
    return row


def _check_source_is_reachable(row: Row) -> None:
    url = row.get("parts", {}).get("photograph")
    if url and files.describe(url).kind == "broken" and files.is_vacant(files.parent(url)):
        raise FabcError(f"cannot reach {row['url']}: its whole folder is gone or empty. Is it still mounted?")


def run_in_this_process(task: Task, layout: Layout, claim: Claim, row: Row, timeout: float) -> Row:
    """Spare a lone image the start of a child. A hang leaves a thread behind, and a crash is fatal."""

    def perform(row: Row) -> dict[str, Any]:
        outcome: Future[dict[str, Any]] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(_perform(task, layout, claim, row))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=attempt, daemon=True).start()
        try:
            return outcome.result(timeout)
        except TimeoutError:
            raise ImageError(f"not finished after {timeout:g} s") from None

    return _settle(row, claim, perform)


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs, besides the rows."""

    perform: bytes = field(repr=False)  # Pickled, so that only the child loads the model and its libraries.
    claim: Claim
    timeout: float
    version: str = field(default_factory=package_version)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, task: Task, layout: Layout, claim: Claim, timeout: float) -> Assignment:
        return cls(cloudpickle.dumps(partial(_perform, task, layout, claim)), claim, timeout)


_children: dict[tuple[str, int], Child] = {}  # By assignment and thread.


def run_batch(lines: bytes, assignment: Assignment) -> tuple[list[Row], float]:
    """Settle some rows in this thread's child. Return them, and the seconds that it took."""
    claim, key = assignment.claim, (assignment.token, threading.get_ident())
    if (child := _children.get(key)) is None:
        # A worker that joined late has not been checked.
        if problem := describe_mismatch(assignment.version, [claim.folder / claim.key]):
            raise FabcError(f"a worker on {socket.gethostname()} {problem}")
        child = _children[key] = Child(assignment.perform, assignment.timeout)
    began = time.monotonic()
    rows = [_settle(json.loads(line), claim, child) for line in lines.splitlines()]
    return rows, time.monotonic() - began


def dismiss_children(token: str) -> None:
    for key in list(_children):
        if key[0] == token and (child := _children.pop(key, None)):
            child.dismiss()
