"""What data sets and loaders ask of the run's protocol. `protocols/` has the classes that answer."""

from typing import Any, ClassVar, Protocol

from torch import Tensor

from recbole.config import Config


class Rules(Protocol):
    negatives: ClassVar[int]
    loads_ratings: ClassVar[bool]
    only_ranks: ClassVar[bool]
    ranks_only_known_users: ClassVar[bool]
    meets_new_items: ClassVar[bool]
    cuts_by_date: ClassVar[bool]

    def has_blend(self, config: Config) -> bool: ...

    def reads_ratings(self, config: Config) -> bool: ...


class HeldOutRules(Rules, Protocol):
    by_time: ClassVar[bool]
    holds_out_items: ClassVar[bool]
    has_own_split: ClassVar[bool]
    drops_later_rows: ClassVar[bool]

    def masks(self, dataset: Any) -> list[Tensor]: ...

    def check_parts(self, train: Any, valid: Any, test: Any) -> None: ...

    def fits_ratings(self, model: type) -> bool: ...
