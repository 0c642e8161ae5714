"""The accuracy experiments of our default models. Each has a file of the same name in results/."""

from typing import Any, NamedTuple

VECTORS = "glove/glove.6B.50d.10k.txt.gz"
ONE, THREE, FIVE = ([*range(2020, 2020 + count)] for count in (1, 3, 5))

# RecBole's models get the loss and the training aids that are ITFR's defaults.
AS_ITFR = {
    "all_positions": True,
    "loss_type": "auto",
    "mask_seen": True,
    "averaging_epochs": 1,
    "train_batch_size": "auto",
    "stopping_step": 5,
}
# A row's label is a model, perhaps with +Blend, and then any of these, joined by commas.
VARIANTS: dict[str, dict[str, Any]] = {
    "10 epochs": {"epochs": 10},
    "20 epochs": {"epochs": 20},
    "no decay": {"time_decay": False},
    "no fading of vectors": {"decay_weight": 0.0},
    "no recency logit": {"recency_logit": False},
    "no residuals": {"rating_residuals": False},
    "no replay": {"replay": "none"},
    "factorisation alone": {"tasks": "factorisation"},
    "attention alone": {"tasks": "attention"},
    "past only": {"past_only": True},
    "shuffled text": {"shuffle_text": True},
    "no regression": {"text_regression": False},
    "no neighbours": {"n_neighbours": 0},
    "no attention": {"encoder": "mean"},
    "LSH": {"neighbour_search": "lsh"},
    "fields": {
        "load_col": {
            "user": ["user_id", "age", "gender", "occupation"],
            "item": ["item_id", "release_year", "class"],
        }
    },
}
_WITH_HEADS = ("TAMMF", "HARMF", "NMACDR")
_OF_MODELS = {"SASRec": AS_ITFR, "GRU4Rec": {**AS_ITFR, "learning_rate": 0.005}}


class Experiment(NamedTuple):
    """`rows` have their labels and seeds."""

    title: str
    settings: dict[str, Any]
    rows: dict[str, list[int]]

    def settings_of(self, label: str, seed: int) -> dict[str, Any]:
        name, *variants = label.split(", ")
        model = name.removesuffix("+Blend")
        settings = {**self.settings, "model": model, "seed": seed, **_OF_MODELS.get(model, {})}
        if model != "Blend":
            settings["blend"] = model != name
        if model in _WITH_HEADS and "NDCG" not in self.settings.get("metrics", ()):
            # The head changes no rating, and would only take time.
            settings["list_readout"] = False
        return settings | {key: value for variant in variants for key, value in VARIANTS[variant].items()}


def _rows(seeds: list[int], labels: str) -> dict[str, list[int]]:
    return dict.fromkeys(labels.split("; "), seeds)


def _ratings(dataset: str, protocol: str = "rating") -> dict[str, Any]:
    return {"dataset": dataset, "protocol": protocol, "metrics": ["RMSE", "MAE"]}


def _lists(title: str, dataset: str, protocol: str, rows: dict[str, list[int]], **more: Any) -> Experiment:
    ranking = {"metrics": ["NDCG"], "valid_metric": "NDCG@10"}
    return Experiment(title, {"dataset": dataset, "protocol": protocol, **ranking, **more}, rows)


def _with_fields(protocol: str) -> Experiment:
    return Experiment("ML-100K", _ratings("ml-100k", protocol), _rows(THREE, "TAMMF; TAMMF, fields"))


def _domains(title: str, source: str, target: str) -> Experiment:
    labels = (
        "BiasTransfer; NMACDR; NMACDR, no neighbours; NMACDR, no attention; PTUPCDR; EMCDR; CMF; Bias; myFM"
    )
    return Experiment(
        title, {"dataset": target, "source_dataset": source, "protocol": "cold-user"}, _rows(FIVE, labels)
    )


_FACTORISATIONS = "Bias; PMF; BiasedMF; myFM; Surprise SVD"
_ABLATIONS = "TAMMF; TAMMF, no decay; TAMMF, no replay; TAMMF, factorisation alone"
_SEQUENTIAL = "ITFR; ITFR+Blend; IAFR; TiSASRec; SASRec; Blend; FadedRidge; Pop"
_IN_ORDER = "AM_LST+Blend; AM_LST; LFM; Bias; FadedRidge; Pop"

EXPERIMENTS = {
    "tammf-ml-100k": Experiment(
        "ML-100K",
        _ratings("ml-100k"),
        _rows(THREE, f"{_ABLATIONS}; TAMMF, attention alone; TAMMF, past only")
        | _rows(THREE, "TAMMF, no fading of vectors; TAMMF, no recency logit; TAMMF, no residuals")
        | _rows(THREE, _FACTORISATIONS),
    ),
    "tammf-by-time": Experiment(
        "ML-100K by time",
        _ratings("ml-100k", "rating-temporal"),
        _rows(THREE, _ABLATIONS) | _rows(ONE, _FACTORISATIONS),
    ),
    "tammf-ml-1m": Experiment("ML-1M", _ratings("ml-1m"), _rows(ONE, f"TAMMF; {_FACTORISATIONS}")),
    "tammf-filmtrust": Experiment(
        "FilmTrust", _ratings("filmtrust"), _rows(THREE, f"TAMMF; {_FACTORISATIONS}")
    ),
    "itfr-beauty": Experiment(
        "Beauty",
        {"dataset": "amazon-beauty", "protocol": "next-item"},
        _rows(ONE, f"{_SEQUENTIAL}; SASRec+Blend; FadingMean+Blend"),
    ),
    "itfr-ml-100k": Experiment(
        "ML-100K", {"dataset": "ml-100k", "protocol": "next-item"}, _rows(THREE, _SEQUENTIAL)
    ),
    "itfr-ml-1m": Experiment(
        "ML-1M",
        {"dataset": "ml-1m", "protocol": "next-item"},
        _rows(ONE, "ITFR, 10 epochs; FadedRidge; Pop"),
    ),
    "am_lst-ml-100k": Experiment(
        "ML-100K",
        {"dataset": "ml-100k", "protocol": "rating-temporal"},
        _rows(THREE, f"{_IN_ORDER}; RA_LST; GRU4Rec"),
    ),
    "am_lst-ml-1m": Experiment(
        "ML-1M",
        {"dataset": "ml-1m", "protocol": "rating-temporal"},
        _rows(ONE, f"{_IN_ORDER}; GRU4Rec, 20 epochs"),
    ),
    "harmf-instruments": Experiment(
        "Musical Instruments",
        {**_ratings("amazon-musical-instruments"), "decode_html": False},
        _rows(FIVE, "Bias; HARMF; HARMF, shuffled text; DRMF; ConvMF; myFM"),
    ),
    "harmf-decoded": Experiment(
        "Musical Instruments with HTML decoded", _ratings("amazon-musical-instruments"), _rows(FIVE, "HARMF")
    ),
    "harmf-plots": Experiment(
        "ML-100K with plots",
        _ratings("ml-100k-plots", "cold-item"),
        _rows(FIVE, "Bias; HARMF; HARMF, shuffled text; HARMF, no regression; myFM"),
    ),
    "nmacdr-baby-toys": _domains("Baby to Toys", "amazon-baby", "amazon-toys"),
    "nmacdr-book-music": _domains("Douban book to music", "douban-book", "douban-music"),
    "nmacdr-music-book": _domains("Douban music to book", "douban-music", "douban-book"),
    "lists-top-n": _lists(
        "ML-100K", "ml-100k", "top-n", _rows(THREE, "TAMMF; Blend; TAMMF+Blend; EASE; Pop")
    ),
    "lists-by-time": _lists(
        "ML-100K",
        "ml-100k",
        "rating-temporal",
        _rows(THREE, "TAMMF; TAMMF, no decay; Blend; TAMMF+Blend; EASE; Pop"),
    ),
    "lists-ml-1m": _lists(
        "ML-1M",
        "ml-1m",
        "rating-temporal",
        _rows(ONE, "Blend; EASE; Pop"),
    ),
    "lists-baby-toys": _lists(
        "Baby to Toys",
        "amazon-toys",
        "cold-user",
        _rows(THREE, "NMACDR; NMACDR, no neighbours; Blend; Blend, LSH; NMACDR+Blend; Pop"),
        source_dataset="amazon-baby",
    ),
    "lists-book-music": _lists(
        "Douban book to music",
        "douban-music",
        "cold-user",
        _rows(THREE, "NMACDR; Blend; Pop"),
        source_dataset="douban-book",
    ),
    "lists-music-book": _lists(
        "Douban music to book",
        "douban-book",
        "cold-user",
        _rows(THREE, "NMACDR; Blend; Pop"),
        source_dataset="douban-music",
    ),
    "lists-plots": _lists(
        "ML-100K with plots",
        "ml-100k-plots",
        "cold-item",
        _rows(THREE, "HARMF; HARMF, shuffled text; Blend; HARMF+Blend"),
    ),
    "lists-instruments": _lists(
        "Musical Instruments",
        "amazon-musical-instruments",
        "rating",
        _rows(THREE, "HARMF; Blend; EASE; Pop"),
    ),
    "fields-rating": _with_fields("rating"),
    "fields-cold-item": _with_fields("cold-item"),
}
