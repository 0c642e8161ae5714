import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from support import planted_ratings, run_with_results, write_dataset

from recbole_ext import SettingError, compare
from recbole_ext.cli import main
from recbole_ext.experiments import workers
from recbole_ext.pages.tables import as_csv, as_latex, as_markdown

pytestmark = pytest.mark.usefixtures("toy")


@pytest.fixture
def started(monkeypatch):
    """The names of the runs that were begun."""
    names, carry_out = [], workers.carry_out
    monkeypatch.setattr(workers, "carry_out", lambda task: names.append(task.name) or carry_out(task))
    return names


@pytest.mark.parametrize(
    ("models", "protocol", "labels"),
    [
        ("PMF,PMF:paper,FM:embedding_size=4", "rating", ["Bias", "PMF", "PMF:paper", "FM:embedding_size=4"]),
        ("TiSASRec,SASRec:n_layers=1,Pop", "next-item", ["Pop", "TiSASRec", "SASRec:n_layers=1"]),
        ("BiasedMF,BPR", "rating-temporal", ["Bias", "Pop", "BiasedMF", "BPR"]),
    ],
)
def test_any_mix_runs_under_one_protocol_beside_its_baseline(models, protocol, labels):
    found = compare(models, "toy", 2, "out", epochs=1)
    assert (found.protocol, list(found.summary.model), found.failures) == (protocol, labels, {})
    assert found.runs.groupby("seed").split_fingerprint.nunique().tolist() == [1, 1]
    # What is tested over users is the difference between the scores that RecBole reports.
    means = pd.read_csv("out/summary.csv").set_index("model")
    assert len(found.differences) >= 6
    for test in found.differences.itertuples():
        expected = means.at[test.model, test.metric] - means.at[test.against, test.metric]
        assert test.difference == pytest.approx(expected, abs=1.1e-4)
    assert found.by_activity.groupby(["model", "metric"]).users.sum().between(25, 42).all()
    assert sorted(path.name for path in Path().iterdir()) == ["dataset", "out"]


def test_a_run_gives_what_run_gives():
    runs = compare(["BiasedMF"], "toy", [7], "compared", epochs=2).runs
    assert runs.rmse.iloc[1] == run_with_results("BiasedMF", seed=7, epochs=2)[0]["test"]["rmse"]


def test_two_domains_get_their_own_baseline():
    write_dataset(planted_ratings(seed=1), "other")
    found = compare("Bias", "toy", 1, "out", source_dataset="other")
    assert list(found.summary.model) == ["BiasTransfer", "Bias"]
    assert set(found.by_activity.activity) == {"15 to 15"}


@pytest.mark.slow
def test_only_what_is_missing_or_outdated_is_run(started, monkeypatch, capsys, toy):
    command = ["compare", "--models=PMF", "--dataset=toy", "--seeds=2", "--epochs=1", "--out=out"]
    carry_out = workers.carry_out

    def interrupted(task):
        if len(started) == 3:
            raise KeyboardInterrupt
        return carry_out(task)

    with monkeypatch.context() as patch:
        patch.setattr(workers, "carry_out", interrupted)
        assert main(command) == 130
    assert "Give the same command" in capsys.readouterr().err

    def redone(*flags):
        started.clear()
        assert main([*command, *flags]) == 0
        return started

    assert redone() == ["PMF, seed 2021"]
    assert redone() == []
    assert redone("--embedding_size=3") == ["PMF, seed 2020", "PMF, seed 2021"]
    write_dataset(toy.assign(rating=6 - toy.rating))
    assert len(redone()) == 4


def test_a_failing_model_and_another_split_lose_nothing_else(capsys):
    models = "--models=PMF:learning_rate=1e30,TAMF,BPR,BiasedMF,BiasedMF:val_interval={'rating': '[2,5]'}"
    assert main(["compare", models, "--dataset=toy", "--protocol=rating", "--seeds=1", "--epochs=1"]) == 1
    assert list(pd.read_csv("comparison/summary.csv").model) == ["Bias", "BiasedMF"]
    error = capsys.readouterr().err
    for cause in ("NaN", "Did you mean TAMMF", "BPR cannot predict ratings", "Its split is"):
        assert cause in error
        assert cause in Path("comparison/report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seeds": 0}, "seeds is 0"),
        ({"models": "TAMF"}, "Did you mean TAMMF"),
        ({"models": "PMF:seed=1"}, "cannot have a seed of its own"),
        ({"dataset": None}, "No dataset is named"),
        ({"protocol": "none"}, "need one protocol"),
        ({"out": "dataset/toy/toy.inter"}, "Cannot write to --out"),
    ],
)
def test_a_bad_request_is_refused_before_any_run(started, arguments, message):
    with pytest.raises(SettingError, match=message):
        compare(**{"models": "PMF", "dataset": "toy", **arguments})
    assert not started


def test_a_model_with_other_ratings_is_not_compared(toy):
    Path("dataset").rename("other")
    write_dataset(toy.assign(rating=2 * toy.rating))
    assert "other ratings" in compare("Bias,Bias:data_path=other", "toy", 1).failures["Bias:data_path=other"]


def test_text_stays_text_in_every_table():
    table = pd.DataFrame({"title": ["=1+1", " @x", r"50% \input{a} <b>|"], "score": [-1.0, 0.5, 2.0]})
    assert as_csv(table).splitlines()[1:3] == ["'=1+1,-1.0", "' @x,0.5"]
    assert r"50\% \textbackslash{}input\{a\} \textless{}b\textgreater{}\textbar{} & 2.0000" in as_latex(table)
    assert r"50% \\input{a} \<b\>\|" in as_markdown(table)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
@pytest.mark.slow
def test_the_report_in_a_browser():
    label = "PMF:note=<img src=x onerror=alert(1)>$^$"
    compare([label], "toy", 2, "out", epochs=3)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 420, "height": 800}
        )
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(address := Path("out/report.html").absolute().as_uri())
        assert page.get_by_role("cell", name=label).first.is_visible()
        rmse = json.loads(next(Path("out/runs").glob("Bias-2020*/results.json")).read_text())["test"]["rmse"]
        assert f"{rmse:.4f}" in page.inner_text("body")
        of_mae = page.get_by_alt_text(re.compile("differences in mae"))
        assert not of_mae.is_visible()
        page.get_by_text("mae (lower is better)").click()
        assert of_mae.is_visible()
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert ([url for url in requests if not url.startswith("data:")], errors) == ([address], [])
