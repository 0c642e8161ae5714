"""The units in which times are written as numbers."""

DAY = 86_400
TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
SECONDS_A_TICK = {unit: 1 / ticks for unit, ticks in TICKS_A_SECOND.items()} | {"d": float(DAY)}
# Times of our age lie between these, in seconds: 1973 and 5138. In milliseconds the second is 1973.
EARLIEST, LATEST = 1e8, 1e11


def guess_unit(typical_time: float) -> str:
    return next((unit for unit, ticks in TICKS_A_SECOND.items() if typical_time < LATEST * ticks), "ns")


def tick_of(unit: str | None, typical_time: float) -> float:
    """In seconds. A unit that is `auto`, or not set, is guessed."""
    return SECONDS_A_TICK.get(str(unit)) or SECONDS_A_TICK[guess_unit(abs(typical_time))]
