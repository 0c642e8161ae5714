import numpy as np
import pytest
import torch
from support import fit, histories, write_dataset

from recbole_ext.data.datasets.exact import ExactDataset

from recbole.data.interaction import Interaction

QUICK = {"hidden_size": 16, "embedding_size": 4, "attention_size": 8, "train_batch_size": 128}


@pytest.mark.parametrize(
    "settings", [{"model": "AM_LST"}, {"model": "RA_LST"}, {"model": "AM_LST", "preset": "paper"}], ids=str
)
def test_it_ranks_with_no_ratings_and_with_steps_for_times(settings, monkeypatch):
    random = np.random.default_rng(0)
    rows = histories([(first + np.arange(12)) % 60 for first in random.integers(60, size=100)])
    # The data layer gives a rating of 1 to each row of a file that has none.
    monkeypatch.setattr(ExactDataset, "has_ratings", False)
    write_dataset(rows.assign(rating=1, timestamp=rows.groupby("user_id").cumcount()))
    run = fit(protocol="next-item", epochs=6, eval_step=6, learning_rate=0.02, **QUICK, **settings)
    assert run.best_result["ndcg@10"] > 0.7

    whole = run.test.dataset[:].to(run.config["device"])
    listed = Interaction({key: whole[key] for key in ("user_id", "item_id", "item_id_list", "item_length")})
    with torch.no_grad():
        for score in (run.model.predict, run.model.full_sort_predict):
            torch.testing.assert_close(score(listed), score(whole))
