"""The one parallel map. It runs pure tasks on threads, or on a Dask cluster when one is connected."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from histoflow.runtime.blas import blas_threads
from histoflow.runtime.console import progress
from histoflow.runtime.errors import InputError, ResourceError, listed
from histoflow.runtime.scratch import scratch_path

Item = TypeVar("Item")
Result = TypeVar("Result")

_cluster: ContextVar[Any] = ContextVar("cluster", default=None)
_share: ContextVar[int | None] = ContextVar("share", default=None)
_abandoned: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cores() -> int:
    """The cores that the calling task may use."""
    return _share.get() or all_cores()


def run_tasks(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    label: str | None = None,
    *,
    local: bool = False,
    size: Callable[[Item], int] = lambda item: 1,
    most_threads: int | None = None,
) -> list[Result]:
    """Map in order. `local` keeps tasks off the cluster; `size` is what a task adds to the progress bar.

    With `most_threads`, fewer tasks run at once on this machine, and each gets more of its cores.
    """
    tasks = list(items)
    on_cluster = _cluster.get() is not None and not local
    results = []
    with progress(label if tasks else None, sum(map(size, tasks))) as advance:
        stream = _on_cluster(function, tasks) if on_cluster else _on_threads(function, tasks, most_threads)
        for result, task in zip(stream, tasks, strict=True):
            results.append(result)
            advance(size(task))
    return results


def _on_threads(function: Callable[[Item], Result], tasks: Sequence[Item], most: int | None) -> Iterator[Result]:
    workers = min(cores(), len(tasks), most or len(tasks))
    enclosing = _abandoned.get()
    if workers <= 1:
        for task in tasks:
            if any(event.is_set() for event in enclosing):
                raise InterruptedError("The step that asked for this work has stopped.")
            yield function(task)
        return
    share, abandoned = cores() // workers, threading.Event()

    def enter() -> None:
        _share.set(share)
        _abandoned.set((*enclosing, abandoned))

    with ExitStack() as stack:
        if _share.get() is None:
            stack.enter_context(blas_threads(share))
        pool = ThreadPoolExecutor(workers, initializer=enter)
        try:
            yield from pool.map(function, tasks)
        finally:
            abandoned.set()  # lets Ctrl-C stop nested maps at their next task
            pool.shutdown(cancel_futures=True)


def _on_cluster(function: Callable[[Item], Result], tasks: Sequence[Item]) -> Iterator[Result]:
    client = _cluster.get()
    futures = client.map(_as_worker_task, [(function, task) for task in tasks], pure=False)
    try:
        for future in futures:
            yield future.result()
    finally:
        client.cancel(futures)


def _as_worker_task(work: tuple[Callable[[Item], Result], Item]) -> Result:
    function, task = work
    _share.set(1)  # Dask gives each task one thread
    return function(task)


@contextmanager
def cluster(address: str | None, shared: Path, inputs: Sequence[Path]) -> Iterator[None]:
    """Send `run_tasks` to a Dask scheduler, after checking that its workers see our files."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. In the checkout, run: pip install ".[dask]"') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
        client.wait_for_workers(1, timeout=600)
    except OSError as error:
        raise ResourceError(f"The Dask scheduler at {address} has no workers or is down: {error}") from None
    token = _cluster.set(client)
    try:
        _require_shared_files(client, shared, inputs)
        yield
    finally:
        _cluster.reset(token)
        client.close()


def _require_shared_files(client: Any, shared: Path, inputs: Sequence[Path]) -> None:
    shared.mkdir(parents=True, exist_ok=True)
    with scratch_path(shared) as probe:
        probe.touch()
        for path in (probe, *inputs):
            blind = [worker for worker, seen in client.run(os.path.exists, str(path)).items() if not seen]
            if blind:
                raise ResourceError(
                    f"Workers {listed(blind)} can't see {shared if path == probe else path}. Put the images, "
                    "HISTOFLOW_CACHE and HF_HOME on a file system that every worker mounts at the same path."
                )
