"""Carrying out tasks in this process, in local processes, or on a Dask cluster."""

import os
from collections import deque
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

import torch
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from recbole_ext.errors import SettingError
from recbole_ext.experiments.progress import Progress
from recbole_ext.experiments.runs import Outcome, Task, carry_out
from recbole_ext.training.own_code import PackedClasses

Finished = Generator[tuple[Task, Outcome], None, None]

_DIED = "Its process died, perhaps for lack of memory."


def carry_out_all(queue: deque[Task], jobs: int, scheduler: str | None, progress: Progress) -> Finished:
    """Each task as it finishes. The caller may add to the queue meanwhile."""
    if scheduler and queue:
        return _on_a_cluster(queue, scheduler, progress)
    if jobs > 1 and progress.left > 1:
        return _in_processes(queue, min(jobs, progress.left), progress)
    return _here(queue, progress)


def _here(queue: deque[Task], progress: Progress) -> Finished:
    while queue:
        task = queue.popleft()
        progress.begin(task)
        yield task, carry_out(task._replace(on_epoch=progress.show_epoch))


def _packed(task: Task, worker: int = 0) -> Task:
    return task._replace(own_classes=PackedClasses(task.entry.own_classes), worker=worker)


def _in_processes(queue: deque[Task], jobs: int, progress: Progress) -> Finished:
    """Each worker has a pool to itself, because a death fails all that is in its pool."""
    threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(1, cpu_count() // jobs))}
    pools = [ProcessPoolExecutor(1, env=threads) for _ in range(jobs)]
    running: dict[Future[Outcome], tuple[Task, int]] = {}
    progress.workers = jobs
    try:
        while queue or running:
            idle = set(range(jobs)) - {worker for _, worker in running.values()}
            for worker in sorted(idle)[: len(queue)]:
                task = queue.popleft()
                progress.begin(task)
                running[pools[worker].submit(carry_out, _packed(task, worker))] = task, worker
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task, worker = running.pop(future)
                try:
                    outcome = future.result()
                except BrokenExecutor:
                    pools[worker], outcome = ProcessPoolExecutor(1, env=threads), Outcome({}, _DIED)
                yield task, outcome
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _on_a_cluster(queue: deque[Task], scheduler: str, progress: Progress) -> Finished:
    """Dask gives a dead worker's task to another."""
    try:
        import distributed
    except ModuleNotFoundError:
        raise SettingError("A scheduler needs Dask. Install recbole-ext with its extra `dask`.") from None
    with distributed.Client(scheduler, set_as_default=False) as client:
        finishing = distributed.as_completed(loop=client.loop)
        waiting: dict[Any, Task] = {}
        while queue or waiting:
            while queue:
                task = queue.popleft()
                future = client.submit(_on_a_worker, _packed(task)._replace(origin=os.getcwd()), pure=False)
                waiting[future] = task
                finishing.add(future)
            future = next(finishing)
            try:
                outcome = future.result()
            except distributed.KilledWorker:
                outcome = Outcome({}, _DIED)
            future.release()
            progress.workers = max(len(client.nthreads()), 1)
            yield waiting.pop(future), outcome


def _on_a_worker(task: Task) -> Outcome:
    return carry_out(
        task._replace(worker=number_on_this_machine()) if torch.cuda.device_count() > 1 else task
    )


def number_on_this_machine() -> int:
    """The place of this Dask worker among those that have the same host."""
    from distributed import get_client, get_worker
    from distributed.comm import get_address_host

    own = get_worker().address
    neighbours = [
        other for other in get_client().nthreads() if get_address_host(other) == get_address_host(own)
    ]
    return sorted({own, *neighbours}).index(own)
