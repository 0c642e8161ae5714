"""A deadline for the server's end, whatever its threads and its workers are doing."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import active_children, parent_process

from recbole_ext.runtime.server import limits


@contextmanager
def stopping_in_time(clean_up: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Uvicorn takes the signals' handlers for itself, so this listens on Python's wake-up socket."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    threading.Thread(target=_watch, args=(receiver, clean_up), daemon=True).start()
    before = signal.set_wakeup_fd(sender.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        sender.close()


def stop_with_parent() -> None:
    """A worker that outlived a killed server would keep its port from the next one."""
    if parent := parent_process():

        def watch() -> None:
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(limits.SECONDS_TO_STOP)
            os._exit(128 + signal.SIGTERM)

        threading.Thread(target=watch, daemon=True).start()


def _watch(receiver: socket.socket, clean_up: Callable[[], None]) -> None:
    with receiver:
        while received := receiver.recv(1):
            if received[0] in (signal.SIGTERM, signal.SIGINT):
                _stop(received[0], clean_up)


def _stop(signal_number: int, clean_up: Callable[[], None]) -> None:
    if signal_number == signal.SIGTERM:
        # Uvicorn does not pass the signal on while it waits to hear from a worker that starts.
        for worker in active_children():
            worker.terminate()
    time.sleep(limits.SECONDS_TO_STOP)
    for worker in active_children():
        worker.kill()
    with suppress(OSError):
        clean_up()
    os._exit(128 + signal_number)
