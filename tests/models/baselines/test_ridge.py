import numpy as np
import pytest
from support import fit, held_out_ndcg, histories, write_dataset

from recbole_ext.ranking import linking
from recbole_ext.ranking.fading import curve_of


def chains(items, users=300):
    """An item is followed by the next in number, but for a jump to anywhere at every fourth event."""
    starts = np.random.default_rng(0).integers(items, size=(users, 4, 1))
    return histories(((starts + np.arange(4)) % items).reshape(users, -1))


def test_fading_finds_the_item_that_follows_the_latest():
    write_dataset(chains(100))
    assert held_out_ndcg("FadedRidge") > 0.85 > 0.8 > held_out_ndcg("FadedRidge", half_life=1e6)


@pytest.mark.parametrize(("half_life", "shorter"), [("auto", True), (5, False)])
def test_the_curve_is_learnt_unless_a_half_life_is_given(half_life, shorter):
    random = np.random.default_rng(0)
    successors, walks = random.integers(60, size=(60, 4)), [random.integers(60, size=400)]
    for _ in range(11):
        walks.append(successors[walks[-1], random.integers(4, size=400)])
    write_dataset(histories(np.transpose(walks)))
    arrays = fit("FadedRidge", half_life=half_life, exclude_seen=False).model.added_blend.arrays
    left = curve_of(arrays["signals.curve"].tolist()).retention(np.array(300.0), np.array(5))
    assert left < 0.18 if shorter else left == 0.5


def test_items_beyond_the_ridge_are_reached_through_their_neighbours(monkeypatch):
    monkeypatch.setattr(linking, "MOST_IN_A_RIDGE", 30)
    write_dataset(chains(200, 600))
    assert held_out_ndcg("FadedRidge") > 0.7
