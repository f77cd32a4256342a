"""Run a task in a child process, so that a file that hangs or crashes it takes nothing else along.

This also settles the blame. If the child dies and its parent lives, the file was the cause. If a worker
is pre-empted, nobody is left to accuse the file.
"""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from fabc_dask.errors import FabcError
from fabc_dask.runtime.cluster import FEW_THREADS, KEEP_MEMORY

IDLE_SECONDS = 30


class ChildLostError(Exception):
    """The child crashed or ran out of time. The message says which."""


class Child:
    """Calls one pickled function, one argument at a time. It is started again when it has died."""

    def __init__(self, function: bytes, timeout: float) -> None:
        self._function, self._timeout = function, timeout
        self._dismissed = False
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, argument: Any) -> Any:
        if self._process is None or self._process.poll() is not None:
            self._start()
        began = time.monotonic()
        try:
            return self._ask(argument)
        except ChildLostError:
            if time.monotonic() - began >= self._timeout:
                raise ChildLostError(f"not finished after {self._timeout:g} s") from None
            raise

    def dismiss(self) -> None:
        """End the child for good, even while another thread is using it."""
        self._dismissed = True
        self._stop()

    def _stop(self) -> None:
        if (process := self._process) is not None:
            process.kill()
            process.wait()
            with suppress(OSError), process:  # Closes the pipes.
                pass

    def _start(self) -> None:
        self._stop()
        if self._dismissed:
            raise FabcError("the job has stopped")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({self._timeout})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **FEW_THREADS, **KEEP_MEMORY, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the parent to handle.
        )
        try:
            self._ask(self._function)
        except ChildLostError as error:
            raise FabcError(f"a worker could not start its task: {error}") from None

    def _ask(self, message: Any) -> Any:
        process = self._process
        assert process and process.stdin and process.stdout  # noqa: PT018
        try:
            _send(message, process.stdin)
            answer = pickle.load(process.stdout)
        except EOFError, OSError, ValueError, pickle.UnpicklingError:
            code = process.wait()
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise ChildLostError(f"it ended the process that worked on it ({cause})") from None
        if isinstance(answer, FabcError):
            raise answer
        return answer


def _send(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def serve(timeout: float) -> None:
    """The child's whole life. It ends when its parent does, or has nothing for it."""
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not get among the answers.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Batch systems send it to every process of a job.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # Out of memory, lose this and not the worker.

    with open(os.devnull, "w") as nowhere, suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):

        def exit_after(seconds: float) -> None:
            # This timer needs no GIL, so it also ends a hang in compiled code.
            faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)

        function: Callable[[Any], Any] = pickle.loads(pickle.load(requests))
        _send(None, answers)
        while True:
            exit_after(IDLE_SECONDS)
            argument = pickle.load(requests)
            exit_after(timeout)
            try:
                answer = function(argument)
            except FabcError as error:
                answer = error
            _send(answer, answers)
    os._exit(0)
