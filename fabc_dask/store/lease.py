"""One job at a time on an output.

Leases are numbered files. A job takes the lease by creating the next number exclusively, and keeps it by
rewriting that file with its status. It has lost the lease as soon as a higher number exists.
"""

import json
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields, replace

from fabc_dask.errors import FabcError, scrub
from fabc_dask.store.folder import JOB, Folder
from fabc_dask.store.state import Status

# The lease on writing to an output, and the one on coordinating a submitted job.
WRITING, SUBMITTED = "leases", "submissions"
# The command of a review that only rewrites the tables. Others wait for it, and reviews go on saving.
REFRESHING = "review"

logger = logging.getLogger("fabc_dask")

BEAT_SECONDS = 1.0
LAPSE_SECONDS = 20.0
FAILURES_KEPT = 10


class BusyError(FabcError):
    """Another job holds the lease."""


class CancelledError(FabcError):
    """Somebody asked the job to stop."""


@dataclass(frozen=True)
class Claim:
    """A lease as workers know it."""

    folder: Folder
    kind: str
    number: int

    @property
    def key(self) -> str:
        return f"{JOB}/{self.kind}/{self.number:06d}.json"

    @property
    def successor(self) -> Claim:
        return Claim(self.folder, self.kind, self.number + 1)

    def check(self) -> None:
        if self.folder.exists(self.successor.key):
            raise BusyError(f"another job has taken over {self.folder.url}")

    def read(self) -> Status | None:
        try:
            said = json.loads(self.folder.read(self.key) or b"")
            return Status(**{field.name: said[field.name] for field in fields(Status) if field.name in said})
        except ValueError, TypeError:  # There has been no job, or one died before it wrote a word.
            return None


def latest_claim(folder: Folder, kind: str) -> Claim:
    numbers = (name.removesuffix(".json") for name in folder.names(f"{JOB}/{kind}"))
    return Claim(folder, kind, max((int(number) for number in numbers if number.isdigit()), default=0))


def forget_failures(folder: Folder) -> None:
    """Take the names of images, which failures and messages hold, out of every job's status."""
    for kind in (WRITING, SUBMITTED):
        for number in range(1, latest_claim(folder, kind).number + 1):
            status = (claim := Claim(folder, kind, number)).read()
            if status is None or status.failures or status.message:
                said = asdict(replace(status, failures=[], message="")) if status else {}
                folder.write_json(claim.key, said)


def cancel_key(ticket: str) -> str:
    return f"{JOB}/cancelled/{ticket}"


class Lease:
    """A lease that this process holds. It is the `Watcher` of the job's progress."""

    def __init__(self, claim: Claim, status: Status) -> None:
        self.claim, self.status = claim, status
        self._began = time.monotonic()
        self._reason_to_stop: FabcError | None = None

    def begin(self, description: str, total: int | None) -> None:
        self.status.activity, self.status.done, self.status.total = description, 0, total
        self._began = time.monotonic()
        self.advance(0)

    def advance(self, steps: int) -> None:
        self.status.done += steps
        self.status.rate = self.status.done / max(time.monotonic() - self._began, 1e-3)
        if self._reason_to_stop:
            raise self._reason_to_stop

    def fail(self, name: str, error: str) -> None:
        self.status.failed += 1
        self.status.failures = [*self.status.failures, scrub(f"{name}: {error}")][-FAILURES_KEPT:]

    def encode(self) -> bytes:
        self.status.updated = time.time()
        return json.dumps(asdict(self.status), indent=1).encode()

    def beat(self) -> None:
        """Renew the lease, and find out whether the job should stop."""
        try:
            self.claim.check()
            if self.claim.folder.exists(cancel_key(self.status.ticket)):
                self._reason_to_stop = CancelledError(f"the job on {self.claim.folder.url} was cancelled")
            self.claim.folder.write(self.claim.key, self.encode())
        except BusyError as error:
            self._reason_to_stop = error
        except FabcError as error:  # If the storage stays down, the job's own next write will stop it.
            logger.debug("lease not renewed: %s", error)


@contextmanager
def hold(folder: Folder, kind: str, command: str, ticket: str | None = None) -> Iterator[Lease]:
    """Take a lease or raise `BusyError`. On leaving, record how the job ended."""
    previous = latest_claim(folder, kind)
    if _is_refreshing(previous):
        logger.info("waiting for `fabc review` to write the tables of %s", folder.url)
        while _is_refreshing(previous := latest_claim(folder, kind)):
            time.sleep(BEAT_SECONDS / 10)
    _wait_for_lapse(previous)
    status = Status(command, ticket or uuid.uuid4().hex)
    lease, ended = Lease(previous.successor, status), threading.Event()
    if not folder.create(lease.claim.key, lease.encode()):
        raise BusyError(f"another job has just started on {folder.url}")

    def keep_beating() -> None:
        while not ended.wait(BEAT_SECONDS):
            lease.beat()

    heart = threading.Thread(target=keep_beating, name="fabc-lease", daemon=True)
    heart.start()
    try:
        yield lease
        if status.state == "running":
            status.state = "finished"
    except CancelledError:
        status.state = "cancelled"
        raise
    except Exception as error:
        said = "" if command == "remove" else scrub(str(error))  # It may name somebody who has withdrawn.
        status.state, status.message = "failed", said or type(error).__name__
        raise
    except BaseException:
        status.state = "interrupted"
        raise
    finally:
        ended.set()
        heart.join()
        with suppress(FabcError):  # On a full disk the lease is left to lapse.
            folder.write(lease.claim.key, lease.encode())


def running(claim: Claim) -> Status | None:
    """The status of the claim's job, if that has given a sign of life lately."""
    status = claim.read()
    is_recent = status and status.state == "running" and time.time() - status.updated < LAPSE_SECONDS
    return status if status and is_recent and not status.has_died_here() else None


def _is_refreshing(claim: Claim) -> bool:
    return (status := running(claim)) is not None and status.command == REFRESHING


def _wait_for_lapse(claim: Claim) -> None:
    first = claim.read()
    if first is None or first.state != "running" or first.has_died_here():
        return
    # Clocks differ, so however old the last beat looks, listen for another.
    silence = min(max(LAPSE_SECONDS - (time.time() - first.updated), 5 * BEAT_SECONDS), LAPSE_SECONDS)
    logger.info(
        "%s is claimed by %s: waiting up to %.0f s for a sign of life", claim.folder.url, first.host, silence
    )
    deadline = time.monotonic() + silence
    while time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 5)
        if (now := claim.read()) is not None and now.updated != first.updated:
            raise BusyError(
                f"another job is writing to {claim.folder.url} ({first.command}, process {first.pid} on "
                f"{first.host}): wait for it, or cancel it"
            )
