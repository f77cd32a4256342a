"""The bytes that the client sends and receives in a round of boosting, by the number of workers."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import cloudpickle
import dask
import numpy as np
from distributed import Client, Future
from distributed.comm import tcp

from benchmarks.table import Figure
from fabc_dask.boosting.adaboost import fit_adaboost
from fabc_dask.boosting.shards import Samples, bin_samples
from fabc_dask.runtime.cluster import QUIET
from fabc_dask.runtime.executor import DaskExecutor, send
from fabc_dask.runtime.memory import MemoryWatch

ROUNDS = 4


@contextmanager
def small_workers(count: int) -> Iterator[Client]:
    """Workers in this process, which talk over loopback."""
    with (
        dask.config.set({f"distributed.{name}": value for name, value in QUIET.items()}),
        Client(
            n_workers=count,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as client,
    ):
        yield client


def bytes_in_a_round(executor: DaskExecutor, parts: Sequence[Future]) -> float:
    """The median over some rounds, on all of the client's connections, with one shard for each part."""
    client, totals, counted = executor.client, [], [0]

    def counting(method: Any) -> Any:
        async def call(comm: tcp.TCP, *args: Any, **options: Any) -> Any:
            result = await method(comm, *args, **options)
            if comm is client.scheduler_comm.comm or comm in client.rpc.occupied[client.scheduler.address]:
                counted[0] += len(cloudpickle.dumps(args[0] if args else result))
            return result

        return call

    samples = bin_samples(executor, parts)
    with mock.patch.multiple(tcp.TCP, read=counting(tcp.TCP.read), write=counting(tcp.TCP.write)):
        fit_adaboost(samples, rounds=ROUNDS + 2, on_round=lambda _: totals.append(counted[0]))
    return float(np.median(np.diff(totals)[:ROUNDS]))


def traffic() -> Iterator[Figure]:
    values = np.random.default_rng(0).normal(size=(64, 200, 41)).astype(np.float32)
    with small_workers(len(values)) as client:
        executor = DaskExecutor(client, MemoryWatch(client))
        parts = [send(client, Samples(part, part[:, :5].sum(axis=1) > 0, part)) for part in values]
        sizes = {count: bytes_in_a_round(executor, parts[:count]) for count in (2, 8, 16, 32, 64)}
    detail = ", ".join(f"{count} workers {size / 1e3:.0f} kB" for count, size in sizes.items())
    yield Figure(
        "Client's bytes a round, 64 workers against 16",
        sizes[64] / sizes[16],
        "x",
        at_most=1.02,
        detail=detail,
    )
