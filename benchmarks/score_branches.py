"""Tests each branch of the AM_LST checkpoint in saved/ alone, into branches.json."""

import json
from pathlib import Path

import recbole_ext  # noqa: F401

from recbole.quick_start import load_data_and_model
from recbole.trainer import Trainer

(checkpoint,) = Path("saved").glob("*.pth")
config, model, _, _, _, test = load_data_and_model(checkpoint)
scores = {}
for number, name in enumerate(("long-term", "short-term")):
    for fusion in model.fusions:
        fusion.forward = lambda both, context, number=number: both[number]
    scores[name] = Trainer(config, model).evaluate(test, load_best_model=False)
if not config["separate_read_outs"]:
    # The paper's GRU predicts no ratings.
    del scores["short-term"]["rmse"], scores["short-term"]["mae"]
Path("branches.json").write_text(json.dumps(scores))
