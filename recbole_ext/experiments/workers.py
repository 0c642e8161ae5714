"""Carrying out runs in this process, in local processes, or on a Dask cluster."""

import os
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor, as_completed
from queue import SimpleQueue

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from recbole_ext.errors import SettingError
from recbole_ext.experiments.runs import Outcome, Task, carry_out
from recbole_ext.training.own_code import PackedClasses

Finished = Generator[tuple[Task, Outcome], None, None]

_DIED = "Its process died, perhaps for lack of memory."


def carry_out_all(tasks: Sequence[Task], jobs: int, scheduler: str | None) -> Finished:
    """Each run as it finishes."""
    if scheduler and tasks:
        return _on_a_cluster(_packed(tasks), scheduler)
    if jobs > 1 and len(tasks) > 1:
        return _in_processes(_packed(tasks), min(jobs, len(tasks)))
    return ((task, carry_out(task)) for task in tasks)


def _packed(tasks: Sequence[Task]) -> list[Task]:
    return [task._replace(own_classes=PackedClasses(task.entry.own_classes)) for task in tasks]


def _in_processes(tasks: Sequence[Task], jobs: int) -> Finished:
    """Each worker has a pool to itself, because a death fails all that is in its pool."""
    threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(1, cpu_count() // jobs))}
    pools = [ProcessPoolExecutor(1, env=threads) for _ in range(jobs)]
    idle: SimpleQueue[int] = SimpleQueue()
    for number in range(jobs):
        idle.put(number)

    def attend(task: Task) -> tuple[Task, Outcome]:
        number = idle.get()
        try:
            return task, pools[number].submit(carry_out, task).result()
        except BrokenExecutor:
            pools[number] = ProcessPoolExecutor(1, env=threads)
            return task, Outcome({}, _DIED)
        finally:
            idle.put(number)

    attendants = ThreadPoolExecutor(jobs)
    try:
        for future in as_completed(attendants.submit(attend, task) for task in tasks):
            yield future.result()
    finally:
        attendants.shutdown(wait=False, cancel_futures=True)
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _on_a_cluster(tasks: Sequence[Task], scheduler: str) -> Finished:
    """Dask gives a dead worker's run to another."""
    try:
        import distributed
    except ModuleNotFoundError:
        raise SettingError("A scheduler needs Dask. Install recbole-ext with its extra `dask`.") from None
    with distributed.Client(scheduler, set_as_default=False) as client:
        waiting = {client.submit(carry_out, task, pure=False): task for task in tasks}
        for future in distributed.as_completed(list(waiting), loop=client.loop):
            try:
                outcome = future.result()
            except distributed.KilledWorker:
                outcome = Outcome({}, _DIED)
            future.release()
            yield waiting.pop(future), outcome
