import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from recbole_ext.experiments.significance import differences
from recbole_ext.experiments.user_scores import contributions, totals

USERS = 200


def simulated(random, metric, gain):
    """Two models' scores by user. Users differ in activity, and each model suits some better than others."""
    user = np.repeat(np.arange(USERS), 1 if "@" in metric else random.geometric(0.1, USERS))
    shared, values = random.normal(size=len(user)), {}
    for model, scale in (("old", 1), ("new", 1 - gain)):
        errors = scale * (
            shared + 0.3 * random.normal(size=USERS)[user] + 0.3 * random.normal(size=len(user))
        )
        table = pd.DataFrame({"user_id": user, "item_id": 0, "rating": 0.0, "prediction": errors})
        values[model] = contributions(
            [totals(table.assign(rank=1 + (15 * abs(errors)).astype(int)), metric)], metric
        )
    return differences({metric: values}).iloc[0]


@pytest.mark.parametrize(("metric", "gain"), [("rmse", 0.08), ("ndcg@10", 0.4)])
@pytest.mark.slow
def test_a_true_null_is_rejected_about_one_time_in_twenty_and_a_planted_gain_is_found(metric, gain):
    random = np.random.default_rng(0)
    nulls = pd.DataFrame([simulated(random, metric, 0) for _ in range(400)])
    # Three standard errors to either side of 5%.
    assert 0.017 < (nulls.verdict != "no clear difference").mean() < 0.083
    assert ((nulls.low > 0) | (nulls.high < 0)).equals(nulls.verdict != "no clear difference")
    assert sum(simulated(random, metric, gain).verdict == "better" for _ in range(20)) >= 18


def test_all_tests_are_corrected_together():
    random = np.random.default_rng(0)
    scores = {
        model: pd.Series(random.normal(shift, size=50))
        for model, shift in zip("abc", (0, 0.5, 1), strict=True)
    }
    table = differences({"mae": scores, "hit@10": {"a": scores["a"], "b": scores["a"]}}).set_index(
        ["metric", "model", "against"]
    )
    test = ttest_rel(scores["c"], scores["a"])
    row = table.loc["mae", "c", "a"]
    assert [row.p_adjusted, row.low, row.high] == pytest.approx(
        [4 * test.pvalue, *test.confidence_interval(1 - 0.05 / 4)]
    )
    assert row.verdict == "worse"
    assert table.loc["hit@10", "b", "a"].p == 1
