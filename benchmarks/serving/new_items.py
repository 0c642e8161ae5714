"""How well films that come by `update` are ranked from their descriptions, beside shuffled descriptions."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import recbole_ext
from benchmarks.common import parser_with_data, print_header, print_row, stage
from benchmarks.pipeline import prepare
from benchmarks.serving.freshness import ndcg_of

_NAME = "ml-100k-plots"
_MODELS: dict[str, dict[str, Any]] = {
    "HARMF": {"epochs": 1, "list_readout": False},
    "ITFR": {"protocol": "next-item", "epochs": 8},
}


def read(suffix: str) -> tuple[Path, pd.DataFrame]:
    path = Path("dataset", _NAME, f"{_NAME}.{suffix}")
    return path, pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False, quoting=3)


if __name__ == "__main__":
    data = parser_with_data(__doc__).parse_args().data.absolute()
    print_header("Model", "NDCG@10 among the new films", "With shuffled plots", "Their share of all top 10s")
    with TemporaryDirectory() as work, chdir(work):
        stage(data, _NAME, Path())
        (path, rows), (_, films) = read("inter"), read("item")
        new = films.sample(frac=0.1, random_state=0).set_axis(["item_id", "plot"], axis=1)
        is_new = rows["item_id:token"].isin(new.item_id)
        rows[~is_new].to_csv(path, sep="\t", index=False)
        wanted = rows[is_new].iloc[:, :2].set_axis(["user_id", "item_id"], axis=1)
        shuffled = new.assign(plot=new["plot"].sample(frac=1, random_state=1).to_numpy())
        for name, settings in _MODELS.items():
            run = prepare(name, _NAME, results_dir=name, blend=True, **settings)
            run.fit(verbose=False)
            run.evaluate()
            run.save()
            models = [recbole_ext.load(name).update(items=table) for table in (new, shuffled)]
            scores = (ndcg_of(model.recommend(items=new.item_id), wanted).mean() for model in models)
            share = models[0].recommend().item_id.isin(new.item_id).mean()
            print_row(run.label, *(f"{score:.4f}" for score in scores), f"{share:.1%}")
