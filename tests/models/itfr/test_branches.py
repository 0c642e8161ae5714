"""ITFR's branches, and the links that its blend adds."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import held_out_ndcg, histories, prepare, run_with_results, write_dataset

from recbole_ext import load

BARELY_TRAINED = {"hidden_size": 8, "inner_size": 8, "n_layers": 1, "epochs": 1, "train_batch_size": 1024}


def write_brands(brands):
    items = [f"i{item}" for item in range(len(brands))]
    write_dataset(pd.DataFrame({"item_id": items, "brand": brands}), suffix="item")


def write_chains():
    starts = np.random.default_rng(0).integers(200, size=(400, 1))
    write_dataset(histories((starts + np.arange(10)) % 200))
    write_brands(np.arange(200) % 7)


def write_series():
    """Nobody shares an item with anyone, but each user keeps to one series."""
    write_dataset(histories(np.arange(1200).reshape(200, 6)))
    write_brands(np.arange(1200) // 6)


@pytest.mark.parametrize(("write", "part"), [(write_chains, "item_links"), (write_series, "attribute_links")])
def test_links_find_what_the_branches_have_not_learnt(write, part):
    write()
    assert held_out_ndcg("ITFR", **BARELY_TRAINED, **{part: True}) > 0.8
    assert held_out_ndcg("ITFR", **BARELY_TRAINED) < 0.4


@pytest.mark.parametrize("loss_type", ["CE", "sampled", "BPR"])
@pytest.mark.parametrize("branch_losses", [True, False])
def test_with_a_loss_of_its_own_a_branch_learns_as_if_it_were_alone(toy, items, loss_type, branch_losses):
    run = prepare("ITFR", loss_type=loss_type, branch_losses=branch_losses)
    model, batch, gradients = run.model.eval().cpu(), next(iter(run.train)), []
    for _ in range(2):
        torch.manual_seed(0)
        gradients.append(
            torch.autograd.grad(model.calculate_loss(batch), model.time_branch.input_norm.weight)
        )
        model.attribute_branch.blocks[0].network_norm.bias.data += torch.randn(128)
    assert torch.equal(gradients[0][0], gradients[1][0]) == branch_losses


def test_a_saved_model_explains_its_links():
    write_series()
    run_with_results("ITFR", protocol="next-item", blend=True, **BARELY_TRAINED)
    explanation = load("out").explain("u1", "i11")
    assert explanation.tables["past items that put it in the list"].item_id[0] in {
        "i6",
        "i7",
        "i8",
        "i9",
        "i10",
    }


@pytest.mark.parametrize(
    ("rows", "an_item", "is_joint"), [(400, 10, True), (600, 10, False), (400, 20, False)]
)
def test_plentiful_data_get_one_joint_network(toy, items, monkeypatch, rows, an_item, is_joint):
    monkeypatch.setattr("recbole_ext.models.itfr.model._MANY_ROWS", rows)
    monkeypatch.setattr("recbole_ext.models.itfr.model._MANY_ROWS_AN_ITEM", an_item)
    run = prepare("ITFR")
    assert (run.model.second_embedding is None, len(run.model.attribute_branch.blocks)) == (
        is_joint,
        1 + is_joint,
    )
    assert run.config["branch_losses"] is not is_joint
