"""The model that a server answers with, and its replacement when the folder changes."""

from datetime import UTC, datetime
from logging import getLogger
from pathlib import Path
from threading import Event

from recbole_ext.inference.recommender import load
from recbole_ext.runtime.folder import FILES

_SECONDS_BETWEEN_LOOKS = 0.5


class CurrentModel:
    """A request takes `model` once, and so is answered by one model, whatever is saved meanwhile."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._stamp = folder, self._stamp_of(folder)
        self._take_up()

    @staticmethod
    def _stamp_of(folder: Path) -> list[tuple[str, int, int, int]]:
        """Of all the files, since a copy by hand may bring the tensors last."""
        stamps = []
        for pattern in (*FILES, *(f"model/{name}" for name in FILES)):
            for path in sorted(folder.glob(pattern)):
                about = path.stat()
                stamps.append((path.name, about.st_ino, about.st_size, about.st_mtime_ns))
        return stamps

    def _take_up(self) -> None:
        model = load(self._folder)
        # The first list prepares tables, and no request should wait for that.
        model.recommend(model.users[:1])
        self.model, self.loaded_at = model, datetime.now(UTC).isoformat(timespec="milliseconds")

    def follow(self, stopped: Event) -> None:
        log = getLogger("uvicorn.error")
        while not stopped.wait(_SECONDS_BETWEEN_LOOKS):
            try:
                if (stamp := self._stamp_of(self._folder)) != self._stamp:
                    self._stamp = stamp
                    self._take_up()
                    log.info(f"Took up {self.model!r} from {self._folder}.")
            except Exception as error:  # Whatever is wrong with the new files, the old model goes on.
                log.warning(f"Still serving the earlier model. {error}")
