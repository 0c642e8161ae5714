"""What keeps AM_LST's ratings and rankings from harming each other."""

import numpy as np
import pytest
import torch
from support import fit, histories, prepare, write_dataset

SMALL = {"hidden_size": 8, "embedding_size": 4, "attention_size": 8, "use_gpu": False}


@pytest.mark.parametrize(("ranking_horizon", "furthest"), [(1, 1), (3, 3), (None, 10)])
def test_the_rankings_targets_stay_near_while_the_ratings_look_far(monkeypatch, ranking_horizon, furthest):
    # A rating is its item's place in the history, so both kinds of target tell how far ahead they lie.
    rows = histories([np.arange(25)] * 30)
    write_dataset(rows.assign(rating=rows.groupby("user_id").cumcount()))
    run = prepare("AM_LST", horizon=0.5, ranking_horizon=ranking_horizon, standardise=False, **SMALL)
    read, ranked, rated = [], [], []

    def note_items(_, inputs):
        read.append(inputs[1][inputs[2] > 0])
        ranked.append(inputs[2][inputs[2] > 0])

    def note_ratings(predicted, ratings):
        rated.append(ratings)
        return predicted.sum()

    run.model.branches.short_term.loss.register_forward_pre_hook(note_items)
    monkeypatch.setattr("recbole_ext.models.am_lst.short_term.mse_loss", note_ratings)
    for batch in run.train:
        if batch["event_index"].remainder(25).max() == 0:
            run.model.calculate_loss(batch)
    assert set((torch.cat(ranked) - torch.cat(read)).tolist()) == set(range(1, furthest + 1))
    assert (torch.cat(rated) + 1 - torch.cat(read)).max() == 10


@pytest.mark.parametrize("rating_state_size", [4, 0])
def test_with_a_state_of_their_own_the_ratings_leave_the_rankings_gru_alone(toy, rating_state_size):
    gradients = []
    for weight in (0.0, 4.0):
        run = prepare("AM_LST", rating_state_size=rating_state_size, rating_loss_weight=weight, **SMALL)
        torch.manual_seed(0)
        loss = run.model.calculate_loss(next(iter(run.train)))
        gradients += torch.autograd.grad(loss, run.model.branches.short_term.reader.gru.weight_hh_l0)
    assert torch.equal(*gradients) == bool(rating_state_size)


def test_the_penalty_keeps_the_ratings_attention_from_bending_to_few_rows(toy):
    held, free = (
        fit("AM_LST", epochs=2, eval_step=0, **SMALL, **weight).model.fusions
        for weight in ({}, {"attention_l2": 0})
    )
    assert held[0].query.norm() < 0.2 * free[0].query.norm()
    assert held[0].context_weights.norm() > 0.5 * free[0].context_weights.norm()
