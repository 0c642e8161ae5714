"""`check_model`: all the promises, for a user's class."""

from typing import Any

from recbole_ext.contract.case import case_of
from recbole_ext.contract.promises import PROMISES, BrokenPromise
from recbole_ext.models import properties, registry

from recbole.utils import get_model


def check_model(model: type | str, **settings: Any) -> list[str]:
    """Run the checks that the plugin's own models pass, on small made-up data.

    They run on the CPU, where a seed always gives the same weights. With `use_gpu=True` or a `gpu_id`, they
    run on the GPU with PyTorch's deterministic algorithms. Errors in the model's own code are not caught.

    Args:
        model: A model class, which is registered on the way, or the name of a model.
        **settings: Settings for the model, such as `hidden_size=8`.

    Returns:
        The names of the checks that were run and passed.

    Raises:
        AssertionError: Some checks failed. The message has a line for each of them.
        SettingError: The class lacks a method, or a name or a setting is not valid.

    Example:
        ```python
        def test_mine():
            recbole_ext.check_model(Mine, hidden_size=8)
        ```
    """
    name = model if isinstance(model, str) else registry.adopt(model)
    found = get_model(name)
    usual = properties.defaults(found, False).get("protocol")
    settings = {
        "protocol": usual or ("rating" if registry.predicts_ratings(found) else "next-item"),
        **settings,
    }
    if settings["protocol"] == "cold-user":
        settings.setdefault("source_dataset", "other")
    kept, broken = [], []
    for check, applies in PROMISES.items():
        title = check.__name__.replace("_", " ").replace("full sort predict", "full_sort_predict")
        with case_of(name, settings) as case:
            try:
                if applies(case):
                    check(case)
                    kept.append(title)
            except BrokenPromise as how:
                broken.append(f"- {title}: {how}")
    if broken:
        raise AssertionError(
            "\n".join([f"{name} breaks {len(broken)} of {len(kept) + len(broken)} promises.", *broken])
        )
    return kept
