"""ITFR's reading of the time at which the next item is asked for."""

import numpy as np
import pytest
import torch
from support import fit, histories, prepare, run_with_results, write_dataset

import recbole_ext
from recbole_ext import SettingError
from recbole_ext.models.itfr.intervals import request_waits
from recbole_ext.models.itfr.model import ITFR

SMALL = {"hidden_size": 16, "inner_size": 16, "n_layers": 1, "learning_rate": 0.02, "train_batch_size": 256}
TIMED = {
    **SMALL,
    "protocol": "next-item",
    "mask_seen": False,
    "hidden_dropout_prob": 0.0,
    "epochs": 8,
    "eval_step": 0,
}


def without_time(rows):
    rows.drop("timestamp")
    return rows


def test_waits_double_and_an_unknown_one_has_a_number_of_its_own():
    times = torch.full((1, 6), 1.7e12, dtype=torch.float64)
    requests = times + 1000 * torch.tensor([0, 1, 3, 86_400, 1e12, torch.nan])
    assert request_waits(times, requests, 1e-3).tolist() == [[1, 2, 3, 17, 32, 0]]


@torch.no_grad()
def shares_right(run):
    """How often the target comes first, and how often it is in the top two with no time."""
    rows = run.test.dataset[:].to(run.config["device"])
    found = []
    for asked, k in ((rows, 1), (without_time(rows[:]), 2)):
        best = run.model.full_sort_predict(asked).topk(k).indices
        found.append((best == rows["item_id"].unsqueeze(1)).any(dim=1).float().mean().item())
    return found


@pytest.mark.slow
def test_it_finds_what_only_the_wait_tells_and_lists_both_items_with_no_time():
    random = np.random.default_rng(0)
    paused = random.random((300, 7)) < 0.5
    items = (random.integers(23, size=(300, 1)) + np.where(paused, 7, 1).cumsum(1)) % 23
    write_dataset(histories(items, np.where(paused, 1e6, 10)))
    (timed, hidden), (untimed, _) = (
        shares_right(fit("ITFR", **TIMED, request_time=reads)) for reads in (True, False)
    )
    assert timed > 0.9 > 0.65 > untimed
    assert hidden > 0.9


@pytest.mark.parametrize("share", [0.3, 0.0])
def test_some_training_windows_have_no_time_at_any_position(toy, share):
    run = prepare("ITFR", **TIMED | {"train_batch_size": 1000}, hidden_request_share=share)
    (windows,), read = run.train, []
    run.model.time_branch.waits.register_forward_pre_hook(lambda _, inputs: read.extend(inputs))
    run.model.calculate_loss(windows.to(run.config["device"]))
    is_unknown = read[0] == 0
    assert torch.equal(is_unknown.any(dim=1), is_unknown.all(dim=1))
    assert is_unknown.float().mean().item() == pytest.approx(share, abs=share / 2)


def test_a_tested_list_has_the_targets_time_as_the_test_had(toy):
    run_with_results("ITFR", **TIMED | {"epochs": 1, "eval_step": 1})
    saved = recbole_ext.load("out")
    run = fit("ITFR", **TIMED | {"epochs": 1, "eval_step": 1})
    rows = run.test.dataset[:].to(run.config["device"])
    users = run.dataset.id2token("user_id", rows["user_id"].cpu()).tolist()
    listed = saved.recommend(users, k=1, as_tested=True, exclude_seen=False).score.tolist()
    with torch.no_grad():
        timed, untimed = (
            run.model.full_sort_predict(each)[:, 1:].amax(dim=1).tolist()
            for each in (rows, without_time(rows[:]))
        )
    assert listed == pytest.approx(timed, abs=1e-4)
    assert listed != pytest.approx(untimed, abs=1e-3)


@pytest.mark.parametrize(
    ("model", "settings", "reads"),
    [
        ("ITFR", {}, True),
        ("ITFR", {"protocol": "next-item"}, True),
        ("ITFR", {"protocol": "rating-temporal"}, False),
        ("ITFR", {"protocol": "by-date"}, False),
        ("ITFR", {"preset": "paper"}, False),
        ("TiSASRec", {}, False),
        ("IAFR", {}, False),
    ],
)
def test_the_time_is_read_only_where_the_test_gives_it(toy, model, settings, reads):
    assert prepare(model, **settings).config["request_time"] is reads


def test_a_subclass_with_an_encode_of_its_own_gets_no_request_time(toy):
    class Doubled(ITFR):
        def encode(self, items, times):
            return 2 * super().encode(items, times)

    recbole_ext.register_model(Doubled)
    assert not prepare("Doubled").config["request_time"]
    with pytest.raises(SettingError, match="request_time=False"):
        prepare("Doubled", request_time=True)
