"""The parts of the cross-domain models, against naive versions."""

import numpy as np
import pytest
import torch
from datasketch import LeanMinHash, MinHashLSHForest
from torch.nn.functional import layer_norm, normalize

from recbole_ext.layers.als import Ratings
from recbole_ext.layers.rating_graph import ITEM
from recbole_ext.models.nmacdr.bridge import shared_bridge
from recbole_ext.models.nmacdr.enhancement import enhance, latest
from recbole_ext.models.nmacdr.list_encoders import AttentionEncoder, MeanEncoder, MultiHeadEncoder
from recbole_ext.models.nmacdr.neighbours import exact_neighbours, lsh_neighbours
from recbole_ext.models.nmacdr.solved_factors import SolvedFactors

SEARCHES = [exact_neighbours, lambda *inputs: lsh_neighbours(*inputs, seed=0)]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_exact_search_equals_sorting_all_cosines():
    vectors = torch.randn(3000, 6)
    cosines = (normalize(vectors) @ normalize(vectors).T).fill_diagonal_(-2)
    found = exact_neighbours(vectors, torch.arange(3000), 5)
    torch.testing.assert_close(cosines.gather(1, found), cosines.topk(5).values)


@pytest.mark.parametrize("first_width", [1, 100], ids=["spread out", "in two narrow cones"])
def test_lsh_finds_most_exact_neighbours_of_signed_vectors(first_width):
    vectors, queries = torch.randn(6000, 10) * torch.rand(6000, 1), torch.arange(50)
    vectors[:, 0] *= first_width
    found, wanted = lsh_neighbours(vectors, queries, 10, seed=0), exact_neighbours(vectors, queries, 10)
    assert (found.unsqueeze(2) == wanted.unsqueeze(1)).any(dim=1).float().mean() > 0.85
    assert torch.equal(found, lsh_neighbours(vectors, queries, 10, seed=0))


def test_datasketchs_forest_takes_bits_and_prefers_the_longest_common_prefix():
    def signature(bits):
        return LeanMinHash(seed=0, hashvalues=np.array(list(bits)) == "1", scheme="affine32")

    forest = MinHashLSHForest(num_perm=4, l=1)
    for bits in ("0110", "1000", "1110", "1100"):
        forest.add(bits, signature(bits))
    forest.index()
    assert [set(forest.query(signature("1111"), k)) for k in (1, 2)] == [{"1110"}, {"1110", "1100"}]


@pytest.mark.parametrize("search", SEARCHES)
def test_zero_vectors_have_no_neighbours_and_tiny_ones_do(search):
    vectors = torch.tensor([[0, 0], [1, 0], [1e-30, 1e-31], [1, 0.5]])
    assert search(vectors, torch.arange(3), 3).tolist() == [[-1, -1, -1], [2, 3, -1], [1, 3, -1]]
    assert search(vectors[:2], torch.arange(2), 1).tolist() == [[-1], [-1]]


def test_enhancement_on_a_case_worked_by_hand():
    rated = {0: [3, 1], 1: [1, 5, 4, 9, 9], 2: [3, 6, 4, 2], 3: [6, 4, 5], 4: [7], 5: [8]}
    users = torch.tensor([user for user, items in rated.items() for _ in items])
    items = torch.tensor([item for own in rated.values() for item in own])
    assert latest(users, items, 6, 2)[[0, 2, 4]].tolist() == [[3, 1], [4, 2], [7, 0]]
    neighbours = torch.tensor([[1, 2, 3], [5, -1, -1], [-1, -1, -1]])
    filled = enhance(latest(users, items, 6, 6), torch.tensor([0, 4, 5]), neighbours, (users, items))
    # User 0 has 1 and 3. Three neighbours have 4, two have 5 and 6, and one has 2 and 9.
    assert filled[[0, 4, 5]].tolist() == [[3, 1, 4, 5, 6, 2], [7, 8, 0, 0, 0, 0], [8, 0, 0, 0, 0, 0]]


def naive_multi_head(encoder, z):
    q, k, v = (z @ weight.T for weight in encoder.attention.in_proj_weight.chunk(3))
    heads = [(q[:, h] @ k[:, h].T / 3**0.5).softmax(dim=1) @ v[:, h] for h in (slice(3), slice(3, 6))]
    y = layer_norm(torch.cat(heads, dim=1) @ encoder.attention.out_proj.weight.T + z, [6])
    first, _, second = encoder.feed_forward
    return layer_norm(second(first(y).relu()) + z, [6]).mean(dim=0)


@pytest.mark.parametrize(
    ("build", "naive"),
    [
        (lambda: MultiHeadEncoder(6, 2, 8), naive_multi_head),
        (lambda: AttentionEncoder(6), lambda encoder, z: encoder.score(z).squeeze(1).softmax(dim=0) @ z),
        (MeanEncoder, lambda encoder, z: z.mean(dim=0)),
    ],
)
def test_an_encoder_equals_its_equations_on_the_real_positions(build, naive):
    encoder, vectors, lengths = build(), torch.randn(4, 5, 6), [5, 3, 1, 0]
    encoded = encoder(vectors, torch.arange(5) < torch.tensor(lengths).unsqueeze(1))
    expected = [naive(encoder, z[:length]) for z, length in zip(vectors[:3], lengths, strict=False)]
    torch.testing.assert_close(encoded, torch.stack([*expected, torch.zeros(6)]))


@pytest.mark.parametrize("biases", [True, False])
def test_leaving_a_rating_out_equals_solving_its_item_again(biases):
    ids, targets = (torch.randint(8, (50,)), torch.randint(12, (50,))), torch.randn(50)
    factors = SolvedFactors(Ratings(ids, targets, (8, 12), biases), 2, towards_mean=False)
    factors.solve([1.0] * 4)
    for row, item in enumerate(factors.items_of_rows(leave_out=True)):
        others = torch.arange(50) != row
        rest = Ratings((ids[0][others], ids[1][others]), targets[others], (8, 12), biases)
        solved = rest.solve(ITEM, factors.tables[0], torch.zeros(12, 3), factors.weights[ITEM])
        torch.testing.assert_close(item, solved[ids[ITEM][row]], atol=1e-5, rtol=1e-4)


def test_the_shared_bridge_is_a_ridge_regression_that_holds_noise_down():
    users, owners, items = torch.randn(60, 3), torch.arange(60).repeat_interleave(5), torch.randn(300, 2)
    design = (items.unsqueeze(2) * users[owners].unsqueeze(1)).flatten(1)
    targets = design @ torch.tensor([1.0, 2, 0, -1, 1, 0]) + 0.3 * torch.randn(300)
    free = shared_bridge(users, owners, items, targets, torch.zeros(2, 3, dtype=torch.long), 0)
    torch.testing.assert_close(
        free.flatten(), torch.linalg.solve(design.T @ design + torch.eye(6), design.T @ targets)
    )

    noisy, groups = torch.column_stack([users, torch.randn(60, 20)]), torch.tensor([[0, 1, 1] + [2] * 20] * 2)
    held, loose = (shared_bridge(noisy, owners, items, targets, kinds, 0) for kinds in (groups, 0 * groups))
    torch.testing.assert_close(held[:, :3], free, atol=0.05, rtol=0)
    assert held[:, 3:].norm() < loose[:, 3:].norm() / 2


def test_absolute_error_moves_the_shared_bridge_from_the_mean_towards_the_median():
    targets, ones = torch.tensor([1.0, 1, 1, -3] * 100), torch.ones(400, 1)
    inputs = ones, torch.arange(400), ones, targets, torch.zeros(1, 1, dtype=torch.long)
    # The slope of e^2 + w |e| is zero at w / 4.
    assert [shared_bridge(*inputs, weight).item() for weight in (0, 1)] == pytest.approx([0, 0.25], abs=0.01)
