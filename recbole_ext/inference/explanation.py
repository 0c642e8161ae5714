"""A model's attention weights for one user and one item."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_ext.common.errors import SettingError
from recbole_ext.common.files import write_text
from recbole_ext.pages import html
from recbole_ext.pages.tables import as_csv, as_latex, as_text, latex, shown


@dataclass(frozen=True)
class Explanation:
    """The result of `explain` shows how a model scored one user and one item.

    Print it to see its tables as text.

    Attributes:
        model: The name of the model.
        user_id: The id of the user.
        item_id: The id of the item.
        title: The title of the item, if it has one.
        score: The model's score for the pair, as in `predict`.
        tables: The tables by name. Each has one or more columns of weights.
        notes: Sentences that help to read the tables.
    """

    model: str
    user_id: str
    item_id: str
    title: str | None
    score: float
    tables: dict[str, pd.DataFrame]
    notes: list[str]
    _draw: Callable[[Any], None] | None = None

    def __str__(self) -> str:
        tables = (f"{name.capitalize()}\n{as_text(_shortened(table))}" for name, table in self._shown.items())
        return "\n\n".join(["\n".join([self._heading, *self.notes]), *tables])

    def to_dict(self) -> dict[str, Any]:
        """Convert the explanation to plain values that can be written as JSON.

        Returns:
            The attributes by name. Each table is a list with one dict for each row.
        """
        facts = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        tables = {name: json.loads(table.to_json(orient="records")) for name, table in self.tables.items()}
        return facts | {"tables": tables}

    def to_html(self) -> str:
        """Render the explanation as a web page.

        Returns:
            The HTML of the whole page.
        """
        tables = []
        for name, table in self._shown.items():
            rows = table.to_dict("records")
            for row in rows if "text" in table else []:
                words = self.tables["words"]
                own = words[(words["table"] == name) & (words["number"] == row["number"])]
                row["words"] = list(zip(own["word"], (own["weight"] / own["weight"].max()) ** 2, strict=True))
            tables.append((name, list(table), rows))
        largest = pd.Series([each.filter(regex="weight$").max().max() for each in self._shown.values()]).max()
        curve = html.picture(self._draw, 3) if self._draw else None
        return html.render(
            "explanation.html",
            title=self._heading,
            notes=self.notes,
            tables=tables,
            curve=curve,
            largest=largest if largest > 0 else 1,
        )

    def save(self, path: str | Path) -> None:
        """Write the explanation to a file.

        Args:
            path: The file. Its ending chooses the format: `.html`, `.json`, `.csv` or `.tex`.

        Raises:
            SettingError: The file name has another ending.

        Example:
            ```python
            model.explain(196, 50).save("why.html")
            ```
        """
        writers = {
            ".html": self.to_html,
            ".json": lambda: json.dumps(self.to_dict(), indent=2) + "\n",
            ".csv": lambda: as_csv(
                pd.concat(table.assign(table=table.get("table", name)) for name, table in self.tables.items())
            ),
            ".tex": lambda: "".join(
                f"{latex(name)}\n\n{as_latex(table)}\n\n" for name, table in self._shown.items()
            ),
        }
        path = Path(path).expanduser()
        if path.suffix.lower() not in writers:
            raise SettingError(
                f"Cannot tell the format of {path}. End its name in one of {', '.join(writers)}."
            )
        write_text(path, writers[path.suffix.lower()]())

    @property
    def _heading(self) -> str:
        item = f"{self.item_id} ({self.title})" if self.title else self.item_id
        return shown(f"{self.model} gives user {self.user_id} and item {item} the score {self.score:.3f}")

    @property
    def _shown(self) -> dict[str, pd.DataFrame]:
        return {name: table for name, table in self.tables.items() if name != "words"}


def _shortened(table: pd.DataFrame) -> pd.DataFrame:
    return table.map(lambda cell: cell[:57] + "..." if isinstance(cell, str) and len(cell) > 60 else cell)
