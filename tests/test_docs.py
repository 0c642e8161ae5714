"""The docs against the repository."""

import re
from importlib import import_module

import pytest
from support import REPOSITORY

README = REPOSITORY / "README.md"
BENCHMARKS = REPOSITORY / "benchmarks/README.md"
PAGES = [README, *sorted((REPOSITORY / "docs").rglob("*.md"))]


@pytest.fixture
def results_page(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    return import_module("benchmarks.accuracy.results_page")


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_link_outside_the_manual_exists():
    """`mkdocs build --strict` checks the links of the pages in docs/."""
    broken = []
    for page in (README, BENCHMARKS, REPOSITORY / "CONTRIBUTING.md"):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.is_file() or (anchor and anchor not in anchors_of(target)):
                broken.append((page.name, path, anchor))
    assert not broken


def test_every_script_exists():
    broken = []
    for page in (*PAGES, BENCHMARKS):
        text = page.read_text()
        on_the_page = re.findall(r'```python title="(.+)"', text)
        scripts = set(re.findall(r"(?<!`{3})python (\S+\.py)", text)).difference(on_the_page)
        scripts |= {name.replace(".", "/") + ".py" for name in re.findall(r"-m (benchmarks[\w.]+)", text)}
        broken += [(page.name, script) for script in scripts if not (REPOSITORY / script).exists()]
    assert not broken


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"pip install .*pytest.*", README.read_text())
    assert f"\n{command} || exit\n" in (REPOSITORY / ".ci/run").read_text()


def test_the_results_page_is_what_the_result_files_give(results_page):
    assert (REPOSITORY / "docs/results.md").read_text() == results_page.render()


def test_the_readme_repeats_only_current_scores():
    prose = re.sub(r"```.*?```", "", README.read_text(), flags=re.DOTALL)
    scores = set(re.findall(r"\b\d\.\d{4}\b", prose))
    assert scores
    assert scores <= set(re.findall(r"\d\.\d{4}", (REPOSITORY / "docs/results.md").read_text()))


@pytest.mark.parametrize(
    ("scores", "of_users", "verdict"),
    [
        ([0.89, 0.90, 0.91], 0.1, "**ahead**"),
        ([0.89, 0.90, 0.91], 0.5, "no clear difference"),
        ([0.89, 0.90, 0.91], None, "not shown here"),
        ([0.89], 0.1, "not shown here"),
        ([0.90, 0.90, 0.90], None, "not shown here"),
        ([0.80, 1.00, 1.10], 0.1, "no clear difference"),
        ([0.80, 1.00, 1.10], None, "no clear difference"),
        ([1.09, 1.10, 1.11], 0.1, "**behind**"),
    ],
)
def test_a_default_is_ahead_only_by_a_clear_gain_over_the_best_peer(
    results_page, monkeypatch, scores, of_users, verdict
):
    rows = {}
    for label, rmse, sign in (("ours", scores, 1), ("rival", [1, 1, 1], 0), ("weak", [2, 2, 2], 0)):
        seeds = [1, 2, 3][: len(rmse)]
        rows[label] = {"seeds": seeds, "means": {"rmse": sum(rmse) / len(rmse)}, "by_seed": {"rmse": rmse}}
        if of_users:
            groups = [[score + sign * of_users * (-1) ** group for group in range(40)] for score in rmse]
            rows[label]["by_group"] = {"rmse": groups}
    monkeypatch.setattr(results_page, "read", lambda name: {"rows": rows, "splits": {}})
    contest = results_page.Contest("tammf-ml-100k", "ours", ("weak", "rival"))
    assert results_page._judged(contest)[-1] == verdict
