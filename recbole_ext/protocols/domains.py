"""The settings of two domains, in RecBole-CDR's blocks."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from recbole_ext.common.errors import SettingError, suggest
from recbole_ext.common.run_settings import RunSettings
from recbole_ext.common.settings import Settings, is_unset
from recbole_ext.data.files.listed import LISTED, listed_by, may_read
from recbole_ext.protocols.draft import Draft

_BLOCKS = ("source_domain", "target_domain")
_FIELDS = ("USER_ID_FIELD", "ITEM_ID_FIELD", "RATING_FIELD", "TIME_FIELD")
_DOMAIN_KEYS = (
    *("data_path", "field_separator", "seq_separator", "encoding", "load_col", *_FIELDS),
    *("rm_dup_inter", "val_interval", "user_inter_num_interval", "item_inter_num_interval"),
    "filter_inter_by_user_or_item",
)
# These describe the target's files and fields.
_NOT_FOR_THE_SOURCE = (
    *("benchmark_filename", "unload_col", "unused_col", "additional_feat_suffix", "preload_weight"),
    *("alias_of_user_id", "alias_of_item_id", "normalize_field", "normalize_all", "discretization"),
)
_OF_THE_TEST = ("benchmark_filename", "threshold", "eval_args")
_VALIDATION_SHARE_OF_THE_REST = 1 / 8


class _Share(Settings):
    held_out_share: Annotated[float, Field(gt=0, lt=1)]


def name_of_target(dataset: Any, user: dict[str, Any]) -> Any:
    return _one_name("dataset", dataset, "target_domain", user)


def names_a_source(user: dict[str, Any]) -> bool:
    return bool(user.get("source_domain")) or not is_unset(user.get("source_dataset"))


def check_unused(draft: Draft) -> None:
    """A run on one domain reads none of these settings."""
    if draft.user.get("target_domain"):
        raise SettingError(
            "target_domain is read only under --protocol=cold-user. "
            "Set that, or move its settings out of the block."
        )
    refuse_held_out_share(draft)
    keys = ("source_domain", "source_dataset")
    draft.warnings += [
        f"{key} is read only under --protocol=cold-user." for key in keys if draft.user.get(key)
    ]


def resolve(draft: Draft) -> None:
    """Make the target's block the run's own settings, in `user` too, and the source's complete.

    A source with no name stands for the demonstration on ML-100K.
    """
    settings, user, target = draft.settings, draft.user, draft.dataset
    source = _one_name("source_dataset", user.get("source_dataset"), "source_domain", user)
    if source is None and target != "ml-100k":
        is_misspelt = suggest(target, ["ml-100k"], False)
        hint = " Only ml-100k, which is a demonstration, needs none." if is_misspelt else ""
        raise SettingError(
            f"The protocol 'cold-user' needs a source domain beside the target {target!r}. "
            f"Pass --source_dataset=NAME, or put a source_domain block in a config file.{hint}"
        )
    own = {name: _own_settings(draft, name) for name in _BLOCKS}

    described = {key: settings.get(key) for key in _DOMAIN_KEYS} | own["source_domain"]
    for key in _FIELDS[:3]:
        if not described[key]:
            raise SettingError(f"{key} is empty for source_domain. Name the field.")
    # Of a load_col outside the blocks, only the list for the interactions holds for the source.
    given = {"load_col": own["source_domain"].get("load_col", user.get("load_col"))}
    described[LISTED] = listed_by(given, (str(described[key]) for key in _FIELDS[:2]))
    described["load_col"] = _source_columns(described, own["source_domain"].get("load_col"))
    described |= {"numerical_features": [], **dict.fromkeys(_NOT_FOR_THE_SOURCE)}
    settings["source_domain"] = {"dataset": None if source is None else str(source), **described}
    settings.update(own["target_domain"])
    user.update(own["target_domain"])


def use_target_alone(draft: Draft) -> None:
    """A model of one domain can take a config of two, and so be compared with a model of both."""
    own = _own_settings(draft, "target_domain")
    draft.settings.update(own)
    draft.user.update(own)
    refuse_held_out_share(draft)
    if names_a_source(draft.user):
        draft.warnings.append(
            f"{draft.model.__name__} reads only the target domain in this run. The source is read by the "
            "cross-domain models, and by a blend under --protocol=cold-user."
        )


def refuse_held_out_share(draft: Draft) -> None:
    if draft.user.get("held_out_share"):
        raise SettingError("held_out_share needs --protocol=cold-user. Set that, or leave it out.")


def _own_settings(draft: Draft, name: str) -> dict[str, Any]:
    block, known = _block(draft.user, name), ("dataset", *_DOMAIN_KEYS)
    for key in sorted(block.keys() - known, key=str):
        if key in _OF_THE_TEST and block[key]:
            raise SettingError(f"{name} cannot have its own {key}. For the target, move it out of the block.")
        hint = "" if key in draft.settings else suggest(key, known)
        draft.warnings.append(f"{key} is ignored in {name}. {hint}".strip())
    own = {key: block[key] for key in _DOMAIN_KEYS if key in block}
    if isinstance(own.get("data_path"), Path):
        own["data_path"] = str(own["data_path"])
    RunSettings.read({**draft.settings, **own}, dict.fromkeys(own, name))
    return own


def hold_out_share(settings: dict[str, Any], user: dict[str, Any]) -> None:
    """Make `held_out_share` and the split in `eval_args` agree."""
    if "split" in (user.get("eval_args") or {}):
        if "held_out_share" in user:
            raise SettingError("held_out_share and the split in eval_args both give the shares. Keep one.")
        shares = settings["eval_args"]["split"]["RS"]
        settings["held_out_share"] = shares[2] / sum(shares)
        return
    test = _Share.read(settings).held_out_share
    valid = (1 - test) * _VALIDATION_SHARE_OF_THE_REST
    settings["eval_args"]["split"] = {"RS": [round(share, 12) for share in (1 - valid - test, valid, test)]}


def _source_columns(described: dict[str, Any], asked: dict[str, Any] | None) -> dict[str, Any]:
    """What the models and the filters need, and what the block itself asks for."""
    if asked is None:
        # The run's own load_col may name what only the target has.
        files = (described["load_col"] or {}).items()
        filtered = set(described["val_interval"] or {})
        asked = {name: fields for name, fields in files if name != "inter" and filtered & set(fields or [])}
    asked = dict(asked)
    if asked.get("inter") != "*":
        elsewhere = {field for name in asked if name != "inter" for field in asked[name] or []}
        of_rows = [field for field in described["val_interval"] or {} if field not in elsewhere]
        usual = [described[key] for key in _FIELDS if may_read(described, "inter", described[key])]
        fields = [*usual, *(asked.get("inter") or []), *of_rows]
        asked["inter"] = list(dict.fromkeys(filter(None, fields)))
    return asked


def _block(user: dict[str, Any], name: str) -> dict[str, Any]:
    block = user.get(name) or {}
    if not isinstance(block, dict):
        raise SettingError(f"{name} is {block!r}, but must be a block, such as {{'dataset': {block!r}}}.")
    return block


def _one_name(key: str, short_form: Any, block: str, user: dict[str, Any]) -> Any:
    names = [name for name in (short_form, _block(user, block).get("dataset")) if not is_unset(name)]
    if len(set(map(str, names))) > 1:
        raise SettingError(f"{key} is {names[0]!r}, but {block} names {names[1]!r}. Leave one of them out.")
    return names[0] if names else None
