"""Errors that a user can put right. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_CHOICES_LISTED = 12


class RecboleExtError(ValueError):
    """This is the base class of the plugin's errors.

    It is a `ValueError`, because RecBole raises those in the same places.

    Example:
        ```python
        try:
            model.recommend("guest")
        except recbole_ext.RecboleExtError as error:
            print(error)
        ```
    """


class SettingError(RecboleExtError):
    """A name is unknown, a value is out of range, or settings contradict each other."""


class DataError(RecboleExtError):
    """A file, a column or an id is missing, or the data cannot be used."""


class TrainingError(RecboleExtError):
    """Training gave a NaN loss or score, or no model of a comparison could be run."""


def suggest(name: object, choices: Iterable[str], list_all: bool = True) -> str:
    """A sentence with the choices nearest to `name`, or all of them if they are few. It may be empty."""
    by_lower_case = {choice.lower(): choice for choice in sorted(choices)}
    nearest = get_close_matches(str(name).lower(), by_lower_case)
    if nearest:
        return f"Did you mean {' or '.join(by_lower_case[match] for match in nearest)}?"
    if list_all and 0 < len(by_lower_case) <= _MOST_CHOICES_LISTED:
        return f"Choose from {', '.join(by_lower_case.values())}."
    return ""
