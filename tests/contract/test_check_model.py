"""`check_model` fails a model that breaks a promise."""

from pathlib import Path

import pytest
import torch
from support import SOURCE, in_a_notebook

import recbole_ext
from recbole_ext import check_model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "broken"),
    [
        (
            ("embedding(items))", "embedding(items).flip(1).cumsum(1).flip(1))"),
            "does not see later positions",
        ),
        (("SCALE * vectors", "torch.nn.functional.dropout(vectors)"), "does not depend on the batch"),
        (("SCALE * vectors", "__import__('secrets').randbelow(99) * vectors"), "same seed gives the same"),
    ],
)
def test_the_contract_finds_a_planted_fault(edit, broken):
    with pytest.raises(AssertionError, match=broken):
        check_model(in_a_notebook(SOURCE.replace(*edit)))


def test_the_contract_finds_a_model_that_reads_its_answer():
    class Cheat(recbole_ext.RatingModel):
        def __init__(self, config, dataset):
            super().__init__(config, dataset)
            self.offset = torch.nn.Parameter(torch.ones(()))

        def predict(self, rows):
            return self.offset + rows.interaction.get(self.RATING, 0 * rows[self.USER_ID])

        def calculate_loss(self, rows):
            return self.offset.square()

    with pytest.raises(AssertionError, match="predict reads the row's own rating"):
        check_model(Cheat)
    assert [path.name for path in Path().iterdir()] == []
