"""The memory that clients may hold."""

from recbole_ext.runtime.server import limits
from recbole_ext.runtime.server.replies import Refused


class Budget:
    """The bytes that all requests together may hold."""

    def __init__(self, most: int, what: str) -> None:
        self.most, self.what, self.held = most, what, 0


class Share:
    """One request's part of a budget, until the end of the block."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._own = budget, 0

    def __enter__(self) -> "Share":
        return self

    def __exit__(self, *error: object) -> None:
        self._budget.held -= self._own

    def hold(self, size: int) -> None:
        """`size` is all that the request holds by now."""
        if size > limits.SMALL_BYTES:
            budget = self._budget
            if budget.held - self._own >= budget.most:
                raise Refused(503, f"The server holds too many large {budget.what}. Try again.")
            budget.held, self._own = budget.held + size - self._own, size
