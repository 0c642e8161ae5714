"""A line of JSON for each request."""

import os
from datetime import UTC, datetime
from logging import getLogger

from recbole_ext.common.errors import SettingError


def open_for_appending(path: str) -> int:
    try:
        # It names users, so it is for its owner alone.
        return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    except OSError as error:
        raise SettingError(
            f"Cannot write to --request_log {path}: {error.strerror}. Choose another file."
        ) from None


class RequestLog:
    """Each line is one appending write, so the lines of several workers do not mix."""

    def __init__(self, path: str) -> None:
        self._path, self._file = path, open_for_appending(path)
        self._is_failing = self._is_cut_short = False

    def add(self, route: str, status: int, seconds: float, version: str, more: bytes) -> None:
        """`more` has further members of the object, each after a comma. No request fails for the log."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        usual = f'"time":"{now}","route":"{route}","status":{status},"ms":{1000 * seconds:.2f}'
        line = b'{%b,"version":"%b"%b}\n' % (usual.encode(), version.encode(), more)
        if self._is_cut_short:
            line = b"\n" + line
        try:
            self._is_cut_short, self._is_failing = os.write(self._file, line) < len(line), False
        except OSError as error:
            if not self._is_failing:
                getLogger("uvicorn.error").warning(f"{self._path} is missing requests: {error.strerror}.")
            self._is_failing = True
