"""The model that a server answers with, and its replacement when the folder changes."""

from collections.abc import Callable
from logging import getLogger
from pathlib import Path
from threading import Event

from recbole_ext.common.errors import SettingError
from recbole_ext.runtime.engine import Engine
from recbole_ext.runtime.folder import FILES, find
from recbole_ext.runtime.server.live_events import LiveEvents
from recbole_ext.runtime.server.metrics import Metrics
from recbole_ext.runtime.server.served import Served
from recbole_ext.runtime.store import EventStore

_SECONDS_BETWEEN_LOOKS = 0.5
# Anyone may read /health, and an error's own words name paths and ids.
_REASONS = {
    "no saved model": "The folder holds no model.",
    "is not compiled": "The new model is not compiled.",
    "newer recbole-ext": "The new model is from a newer recbole-ext.",
    "changed after it was saved": "The new model's files were edited.",
    "damaged": "The new model's files are missing, cut short or damaged.",
}


class CurrentModel:
    """A request takes `served` once, and so is answered by one model, whatever is saved meanwhile."""

    def __init__(self, folder: Path, open_engine: Callable[[Path], Engine], metrics: Metrics) -> None:
        self._folder, self._open_engine, self._metrics = folder, open_engine, metrics
        self._stamp = self._stamp_of(folder)
        self.served = self._opened()
        # Why the last reload failed, if it did.
        self.failure: str | None = None

    @staticmethod
    def _stamp_of(folder: Path) -> list[tuple[str, int, int, int]]:
        """Of all the files, since a copy by hand may bring the tensors last."""
        stamps = []
        for pattern in (*FILES, *(f"model/{name}" for name in FILES)):
            for path in sorted(folder.glob(pattern)):
                try:
                    about = path.stat()
                except OSError:  # A save has just removed it.
                    continue
                stamps.append((path.name, about.st_ino, about.st_size, about.st_mtime_ns))
        return stamps

    def _opened(self) -> Served:
        folder = find(self._folder)
        return Served(self._open_engine(folder), LiveEvents(EventStore(folder)))

    def follow(self, stopped: Event) -> None:
        """The first model answers while it is warmed. A later one is warmed before it answers."""
        log = getLogger("uvicorn.error")
        # A request that has waited for the start should not have to share the core with this.
        stopped.wait(_SECONDS_BETWEEN_LOOKS)
        try:
            self.served.warm()
        except Exception:  # It has given a list, so it may go on.
            log.exception("The model could not be prepared for all requests.")
        while not stopped.wait(_SECONDS_BETWEEN_LOOKS):
            try:
                self._look()
            except Exception as error:  # Whatever is wrong with the new files, the old model goes on.
                self._metrics.failed_reloads.inc()
                self.failure = _reason_for(error)
                log.warning(f"Still serving the earlier model. {error}")

    def _look(self) -> None:
        if (stamp := self._stamp_of(self._folder)) != self._stamp:
            self._stamp = stamp
            (served := self._opened()).warm()
            self._metrics.reloads.inc()
            self.served, self.failure = served, None
            getLogger("uvicorn.error").info(f"Took up {served.description} from {self._folder}.")


def _reason_for(error: Exception) -> str:
    if isinstance(error, SettingError):
        return "The new model needs a class or a setting that this server lacks."
    other = f"The new model could not be opened ({type(error).__name__}). The server's log says more."
    return next((reason for words, reason in _REASONS.items() if words in str(error)), other)
