"""Ratings and times that never vary, and so cannot teach what a run expects of them."""

from typing import Any

from recbole_ext.data.rows import is_sequential


def constant_warnings(train: Any) -> list[str]:
    config, rows, warnings = train.config, getattr(train, "split_rows", train.inter_feat), []

    def is_constant(field: str | None) -> bool:
        return field in rows and len(rows) > 1 and bool(rows[field].min() == rows[field].max())

    rating, time = config["RATING_FIELD"], config["TIME_FIELD"]
    predicts_ratings = {"rmse", "mae"} & set(map(str.lower, config["metrics"]))
    if predicts_ratings and getattr(train, "has_ratings", True) and is_constant(rating):
        warnings.append(
            f"Every training row has the same {rating}, so there is no rating to learn and the errors mean "
            "nothing. For clicks or purchases, use --protocol=top-n or --protocol=next-item."
        )
    needs_order = config["eval_args"]["order"] == "TO" or is_sequential(config)
    if (needs_order or hasattr(config.model_class, "predict_ratings")) and is_constant(time):
        warnings.append(
            f"Every training row has the same {time}, so the times say nothing"
            + ", and the order of the events is that of the file" * needs_order
            + ". Check that column."
        )
    return warnings
