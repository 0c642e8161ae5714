"""A comparison's runs: making one, keeping it, and reading it back."""

import json
import re
import shutil
import traceback
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from recbole_ext.errors import DataError, RecboleExtError
from recbole_ext.experiments.entries import Entry
from recbole_ext.experiments.identity import run_key
from recbole_ext.experiments.workspace import prepared, workspace
from recbole_ext.files import filling
from recbole_ext.json_values import jsonable
from recbole_ext.training.own_code import PackedClasses

FORMAT_VERSION = 1


class Task(NamedTuple):
    entry: Entry
    key: str
    # For a worker in another process.
    own_classes: PackedClasses | None = None

    @property
    def name(self) -> str:
        return f"{self.entry.label}, seed {self.entry.settings['seed']}"

    def folder(self, out: Path) -> Path:
        model = re.sub(r"\W", "_", self.entry.settings["model"])
        return out / "runs" / f"{model}-{self.entry.settings['seed']}-{self.key}"


class Outcome(NamedTuple):
    """The files travel with it, so that workers need not share a disk."""

    files: dict[str, bytes]
    error: str | None = None


def carry_out(task: Task) -> Outcome:
    with workspace() as (folder, log):
        try:
            if task.own_classes:
                task.own_classes.register()
            results = folder / "results"
            details = _train_and_test(task, folder, results) | {"warnings": log.warnings}
            (results / "details.json").write_text(json.dumps(jsonable(details)), "utf-8")
            files = {path.relative_to(results).as_posix(): path.read_bytes() for path in results.rglob("*.*")}
            return Outcome(files | {"log.txt": _uncoloured(log.lines)})
        except Exception as error:
            message = str(error) if isinstance(error, RecboleExtError) else f"{type(error).__name__}: {error}"
            message = re.sub(r" The best checkpoint is kept in .*\.pth\.", "", message)
            return Outcome({"log.txt": _uncoloured([*log.lines, traceback.format_exc()])}, message)


def _train_and_test(task: Task, folder: Path, results: Path) -> dict[str, Any]:
    if run_key(task.entry.config(), task.entry.source) != task.key:
        raise DataError(
            "The data or the versions are not those that the comparison began with. "
            "A worker needs the same packages, and the same files at the same data_path."
        )
    curve: list[tuple[int, float]] = []
    with prepared(task.entry, folder, results) as run:
        run.fit(callback_fn=lambda epoch, score: curve.append((epoch + 1, score)))
        run.evaluate()
        run.save()
    data = run.parts[0]
    # A cold user's activity is in the source domain.
    users = getattr(data, "source_users", getattr(data, "split_rows", data.inter_feat)[data.uid_field])
    counts = users.bincount(minlength=data.user_num)[1:].tolist()
    return {
        "format_version": FORMAT_VERSION,
        "valid_metric": run.config["valid_metric"].lower(),
        "curve": curve,
        "activity": dict(zip(data.field2id_token[data.uid_field][1:].tolist(), counts, strict=True)),
    }


def _uncoloured(lines: list[str]) -> bytes:
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines) + "\n").encode(errors="replace")


def keep(outcome: Outcome, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with filling(folder) as draft:
        for name, content in outcome.files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_bytes(content)


@dataclass
class KeptRun:
    folder: Path

    @property
    def is_whole(self) -> bool:
        try:
            if self.details["format_version"] > FORMAT_VERSION:
                raise DataError(
                    f"{self.folder} was written by a newer recbole-ext. Upgrade, or use another folder."
                )
            tables = {
                "predictions" if metric in ("rmse", "mae") else "ranks" for metric in self.results["test"]
            }
            return all((self.folder / f"{table}.tsv").is_file() for table in tables)
        except (OSError, json.JSONDecodeError, KeyError):
            return False

    @cached_property
    def results(self) -> dict[str, Any]:
        return json.loads((self.folder / "results.json").read_bytes())

    @cached_property
    def details(self) -> dict[str, Any]:
        return json.loads((self.folder / "details.json").read_bytes())

    @property
    def ratings(self) -> bytes | None:
        """The ratings of the test rows, which the fingerprint knows only by their ids."""
        if not (self.folder / "predictions.tsv").is_file():
            return None
        return (
            self.table("predictions")
            .sort_values(["user_id", "item_id", "rating"])["rating"]
            .to_numpy()
            .tobytes()
        )

    def table(self, name: str) -> pd.DataFrame:
        ids = dict.fromkeys(["user_id", "item_id"], str)
        return pd.read_csv(self.folder / f"{name}.tsv", sep="\t", dtype=ids, keep_default_na=False)
