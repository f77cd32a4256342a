"""What a job says about itself while it runs, and after."""

import os
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Literal

State = Literal["queued", "running", "finished", "cancelled", "interrupted", "failed"]


def this_machine() -> str:
    """Equal for two processes only if a process id means the same to both."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


@dataclass
class Status:
    """`done` and `total` count the steps of the current activity. `rate` is in steps a second."""

    command: str
    ticket: str  # Names the job, also after it has restarted elsewhere.
    state: State = "running"
    message: str = ""
    checkpoint: tuple[int, int] = (0, 0)  # Of a submitted job: its finished steps, and their failures.
    activity: str = ""
    done: int = 0
    total: int | None = None
    rate: float = 0.0
    failed: int = 0
    failures: list[str] = field(default_factory=list)  # The latest few.
    updated: float = field(default_factory=time.time)
    host: str = field(default_factory=socket.gethostname)
    machine: str = field(default_factory=this_machine)
    pid: int = field(default_factory=os.getpid)

    def has_died_here(self) -> bool:
        import psutil

        try:
            return self.machine == this_machine() and psutil.Process(self.pid).status() == "zombie"
        except psutil.Error as error:
            return isinstance(error, psutil.NoSuchProcess)

    def __str__(self) -> str:
        lines = [f"{self.command}: {self.state}" + (f" ({self.message})" if self.message else "")]
        if self.activity:
            line = f"{self.activity}: {self.done:,}"
            if self.total:
                line += f" of {self.total:,}, {self.rate:.2f} a second"
            if self.rate and self.total and self.state == "running":
                line += f", {timedelta(seconds=round((self.total - self.done) / self.rate))} to go"
            lines.append(line)
        lines.append(f"failed: {self.failed:,}")
        return "\n".join([*lines, *(f"  {failure}" for failure in self.failures)])
