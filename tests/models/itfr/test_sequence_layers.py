"""The fast code of the sequential models against naive versions of the equations."""

import math

import numpy as np
import pytest
import torch
from support import histories, prepare, write_dataset
from torch.nn.functional import cross_entropy, logsigmoid

from recbole_ext.layers.dropout import ByteDropout
from recbole_ext.layers.next_item_loss import NextItemLoss
from recbole_ext.models.itfr.attribute_attention import AttributeAttention, Categories, Numbers
from recbole_ext.models.itfr.causal_attention import CausalAttention, IntervalTables
from recbole_ext.models.itfr.intervals import log_intervals, personal_intervals
from recbole_ext.models.itfr.topics import mean_of_nearest, text_vectors, user_documents


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same_with_gradients(first, second, inputs, **tolerance):
    torch.testing.assert_close(first, second, **tolerance)
    gradients = (torch.autograd.grad(result.square().sum(), inputs) for result in (first, second))
    torch.testing.assert_close(*gradients, **tolerance)


def test_personal_intervals_use_the_smallest_gap_so_far():
    times = 1.7e9 + torch.tensor([[0, 0, 10, 35, 37, 1000]], dtype=torch.float64)
    intervals = personal_intervals(times, limit=20)[0]
    rows = [intervals[query, : query + 1].tolist() for query in range(6)]
    assert rows == [[0], [0, 0], [1, 1, 0], [3, 3, 2, 0], [18, 18, 13, 1, 0], [20, 20, 20, 20, 20, 0]]
    assert torch.equal(personal_intervals(times * 1000, limit=20)[0], intervals)


def test_log_intervals_double_and_tell_one_second_from_none():
    times = 1.7e9 + torch.tensor([[0, 86_390, 86_397, 86_399, 86_400]], dtype=torch.float64)
    assert log_intervals(times, 1.0, limit=15)[0, -1].tolist() == [15, 3, 2, 1, 0]
    assert log_intervals(times * 1000, 1e-3, limit=15)[0, -1].tolist() == [15, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("heads", "distance_bias", "timed"), [(1, False, True), (2, True, True), (2, True, False)]
)
def test_attention_equals_the_equations(heads, distance_bias, timed):
    layer, tables = CausalAttention(8, heads, 9, distance_bias).double(), IntervalTables(8, 9, 3).double()
    x, r = torch.randn(2, 5, 8, dtype=torch.float64, requires_grad=True), torch.randint(4, (2, 5, 5))
    pk, pv, rk, rv = (table.weight * timed for table in tables.children())
    naive = torch.zeros_like(x)
    for window, i, head in np.ndindex(2, 5, heads):
        own, past = slice(head * 8 // heads, (head + 1) * 8 // heads), range(i + 1)
        keys = torch.stack([layer.key(x[window, j]) + rk[r[window, i, j]] + pk[j] for j in past])
        values = torch.stack([layer.value(x[window, j]) + rv[r[window, i, j]] + pv[j] for j in past])
        logits = keys[:, own] @ layer.query(x[window, i])[own] / math.sqrt(8 / heads)
        if distance_bias:
            logits = logits + layer.distance_bias[head, [i - j for j in past]]
        naive[window, i, own] = logits.softmax(0) @ values[:, own]
    inputs = [x, *layer.parameters(), *(tables.parameters() if timed else [])]
    assert_same_with_gradients(layer(x, r, tables) if timed else layer(x, None, None), naive, inputs)


def test_attribute_attention_weighs_the_pairs_that_an_item_has():
    trained = np.array([0, 1, 2])
    tags = Categories([["a", "b"], ["b"], [], ["new", "a"], []], trained, 4)
    price = Numbers([[1.0], [], [3.0], [4.0], []], trained, 4)
    layer, embeddings = AttributeAttention([tags, price], 4), torch.randn(5, 4)
    (a, b), (unit,) = tags.embedding.weight, price.vectors.weight
    joint = torch.cat([layer.from_item.weight, layer.from_attribute.weight], dim=1)
    fast = layer(torch.arange(5), embeddings)
    for item, vectors in enumerate([[(a + b) / 2, -unit], [b], [unit], [a, 2 * unit]]):
        pairs = torch.stack([torch.cat([embeddings[item], vector]) for vector in vectors])
        weights = layer.score((pairs @ joint.T + layer.from_item.bias).tanh()).softmax(0)
        torch.testing.assert_close(torch.cat([embeddings[item], fast[item]]), (weights * pairs).sum(0))
    assert not fast[4].any()


def test_a_text_takes_the_mean_of_the_five_nearest_topics():
    centres = np.array([[9.0, 0], [1, 0], [2, 0], [-20, 0], [3, 0], [4, 0], [0, 5]])
    assert mean_of_nearest(centres, np.zeros(2)).tolist() == [2, 1]


def test_topics_come_from_users_documents_and_tell_themes_apart():
    random = np.random.default_rng(0)
    texts = [[f"theme{item % 4}word{word}" for word in random.choice(8, 4)] for item in range(80)]
    users = [user % 4 + 4 * random.choice(20, 10) for user in range(400)]
    assert list(user_documents([["a"], [], ["b", "c"]], [np.array([2, 1, 0]), np.array([1])], 0)) == [
        ["b", "c", "a"]
    ]
    *vectors, unknown = text_vectors([*texts, ["the", "unheard"]], users, topics=16, width=8, seed=0)
    distances = torch.cdist(torch.tensor(vectors), torch.tensor(vectors))
    same_theme = torch.arange(80) % 4 == (torch.arange(80) % 4).unsqueeze(1)
    assert distances[same_theme].mean() < distances[~same_theme].mean() / 3
    assert unknown == []


def test_dropout_keeps_the_stated_share_and_the_mean():
    dropout, ones = ByteDropout(0.3), torch.ones(50_001, 8)
    dropped = dropout(ones)
    torch.testing.assert_close((dropped == 0).float().mean(dim=0), torch.full((8,), 0.3), atol=0.01, rtol=0)
    assert dropped.mean() == pytest.approx(1, abs=0.005)
    assert torch.equal(dropout.eval()(ones), ones)


class Batch:
    """Forty windows of up to nine items, with repeats."""

    def __init__(self, catalogue):
        events = torch.randint(1, 30, (40, 10))
        real = torch.arange(9) < torch.randint(1, 10, (40, 1))
        self.items, self.targets, self.real = events[:, :-1] * real, events[:, 1:] * real, real
        self.states = torch.randn(40, 9, 4, requires_grad=True)
        self.table = (0.5 * torch.randn(catalogue, 4)).requires_grad_()
        self.asked = None

    def vectors(self, items):
        self.asked = items
        return self.table if items is None else self.table[items]

    def loss(self, kind, negatives=1, mask_seen=False):
        loss = NextItemLoss(kind, torch.arange(len(self.table)) ** 2, negatives, mask_seen)
        return loss(self.states, self.items, self.targets, self.vectors)

    def naive_softmax(self, mask_seen, with_padding_item):
        logits = self.states @ self.table.T
        masked = torch.zeros_like(logits, dtype=torch.bool)
        masked[:, :, 0] = not with_padding_item
        for window, position in self.real.nonzero().tolist() * mask_seen:
            masked[window, position, self.items[window, : position + 1]] = True
            masked[window, position, self.targets[window, position]] = False
        return cross_entropy(logits.masked_fill(masked, -torch.inf)[self.real], self.targets[self.real])


@pytest.mark.parametrize("mask_seen", [False, True])
@pytest.mark.parametrize("catalogue", [30, 3000])
def test_full_softmax_equals_cross_entropy(mask_seen, catalogue):
    batch = Batch(catalogue)
    naive = batch.naive_softmax(mask_seen, with_padding_item=not mask_seen)
    assert_same_with_gradients(batch.loss("CE", mask_seen=mask_seen), naive, [batch.states, batch.table])


@pytest.mark.parametrize("mask_seen", [False, True])
def test_sampled_softmax_approaches_the_full_one(mask_seen):
    batch = Batch(30)
    naive = batch.naive_softmax(mask_seen, with_padding_item=False)
    sampled = batch.loss("sampled", negatives=2_000_000, mask_seen=mask_seen)
    assert_same_with_gradients(sampled, naive, [batch.states, batch.table], atol=3e-3, rtol=0)


@pytest.mark.parametrize("kind", ["BCE", "BPR"])
def test_one_negative_from_outside_the_window(kind):
    batch = Batch(40)
    loss = batch.loss(kind)
    positives, negatives = batch.asked.chunk(2)
    windows = torch.cat([batch.items, batch.targets], dim=1)[batch.real.nonzero()[:, 0]]
    assert torch.equal(positives, batch.targets[batch.real])
    assert not (windows == negatives.unsqueeze(1)).any()
    high, low = ((batch.states[batch.real] * batch.table[items]).sum(1) for items in (positives, negatives))
    naive = logsigmoid(high) + logsigmoid(-low) if kind == "BCE" else logsigmoid(high - low)
    torch.testing.assert_close(loss, -naive.mean())


@pytest.mark.parametrize("model", ["SASRec", "GRU4Rec"])
def test_all_positions_has_recboles_weights_loss_and_scores(model):
    random = np.random.default_rng(0)
    write_dataset(histories([random.choice(30, length) for length in range(2, 14)]))
    settings = {"protocol": "next-item", "MAX_ITEM_LIST_LENGTH": 12}
    plain, fast = prepare(model, **settings), prepare(model, all_positions=True, **settings)
    torch.testing.assert_close(fast.model.state_dict(), plain.model.state_dict())
    (rows,), (windows,) = plain.train, fast.train
    assert len(windows) == 12 < len(rows)
    losses = [run.model.eval().cpu().calculate_loss(batch) for run, batch in ((plain, rows), (fast, windows))]
    torch.testing.assert_close(*losses)
    gradients = [
        torch.autograd.grad(loss, list(run.model.parameters()))
        for loss, run in zip(losses, (plain, fast), strict=True)
    ]
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(fast.model.full_sort_predict(rows), plain.model.full_sort_predict(rows))
