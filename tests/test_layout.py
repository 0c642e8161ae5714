"""What keeps the package open to a further model, and whole for those who used an earlier release."""

import ast
import json
import pickle
import sys
from importlib import import_module

import pytest
import yaml
from support import REPOSITORY, fit, planted_ratings, predictions, with_reviews, write_dataset

from recbole_ext.models.properties import legacy_defaults
from recbole_ext.models.registry import MODELS

from recbole.model.abstract_recommender import ContextRecommender

PACKAGE = REPOSITORY / "recbole_ext"
PAPERS = sorted(path.parent.name for path in PACKAGE.glob("models/*/__init__.py"))
# The first test scores after two epochs on made-up data, as 0.2.0 gave them.
SEEDED = json.loads((REPOSITORY / "tests/stored/seeded-0.2.0.json").read_text())


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (f"{prefix}{alias.name}." for alias in node.names)


@pytest.mark.parametrize("paper", PAPERS)
def test_no_code_outside_a_papers_package_imports_it(paper):
    importers = {
        path
        for path in PACKAGE.rglob("*.py")
        if any(name.startswith(f"recbole_ext.models.{paper}.") for name in imports_of(path))
    }
    assert {path.parent for path in importers} == {PACKAGE / "models" / paper}
    assert {*import_module(f"recbole_ext.models.{paper}").MODELS} <= {*MODELS.values()}


def test_the_modules_of_earlier_releases_can_be_imported():
    for old in yaml.safe_load((PACKAGE / "moved.yaml").read_text())["modules"]:
        assert import_module(f"recbole_ext.{old}")
    assert pickle.loads(b"crecbole_ext.models.context_aware.tammf\nTAMMF\n.") is MODELS["TAMMF"]
    assert issubclass(MODELS["ITFR"], sys.modules["recbole_ext.models.versioned"].VersionedModel)
    assert import_module("recbole.model.sequential_recommender.itfr").ITFR is MODELS["ITFR"]
    with pytest.raises(ModuleNotFoundError):
        import_module("recbole_ext.models.never_was")


@pytest.mark.parametrize("name", ["TAMMF", "HARMF", "Bias", "PMF", "BiasedMF", "LFM", "ConvMF", "DRMF"])
def test_the_context_aware_models_are_built_by_recboles_base_class(name, toy):
    write_dataset(with_reviews(toy))
    model = fit(name, epochs=1).model
    assert isinstance(model, ContextRecommender)
    assert (model.LABEL, model.num_feature_field) == ("label", 0)


@pytest.mark.parametrize("name", SEEDED)
def test_a_seeded_run_gives_the_scores_that_it_gave_in_0_2_0(name, toy, items):
    write_dataset(with_reviews(toy))
    write_dataset(planted_ratings(seed=1), "other")
    earlier = legacy_defaults(MODELS[name]) if name in MODELS else {}
    run = fit(name, epochs=2, **earlier | SEEDED[name]["settings"])
    assert predictions(run.model, run.test)[:10].tolist() == pytest.approx(SEEDED[name]["scores"], abs=2e-3)
