"""What each paper claims, and which rows of which experiment bear on it."""

from typing import NamedTuple


class Claim(NamedTuple):
    """That `model` beats `rival`. The paper may say by how much: by `size` percent, or by a `difference`.

    With no experiment, `model` says why it was not tested.
    """

    text: str
    experiment: str | None
    model: str
    rival: str = ""
    metric: str = "rmse"
    size: float = 0
    difference: float = 0


class Paper(NamedTuple):
    name: str
    summary: str
    claims: list[Claim]
    reading: str


_SAMPLED, _NDCG = "ndcg@10, 100 negatives", "ndcg@10"
_BEATS_LFM = "It predicts ratings better than LFM (our question)"
_DOMAINS = ("nmacdr-baby-toys", "nmacdr-book-music", "nmacdr-music-book")

PAPERS = [
    Paper(
        "TAMMF",
        "It beats factorisation, but only with our additions. Replay does not help.",
        [
            *(
                Claim("It beats matrix factorisation", f"tammf-{data}", "TAMMF", "BiasedMF")
                for data in ("ml-100k", "ml-1m", "filmtrust")
            ),
            Claim("It beats matrix factorisation", "tammf-ml-100k", "TAMMF, paper", "BiasedMF"),
            *(
                Claim(text, "tammf-ml-100k", model, f"{model}, {variant}")
                for text, variant in (
                    ("The forgetting curve helps", "no decay"),
                    ("Replay helps", "no replay"),
                    ("Two tasks beat factorisation alone", "factorisation alone"),
                    ("Two tasks beat attention alone", "attention alone"),
                )
                for model in ("TAMMF", "TAMMF, paper")
            ),
            Claim("The same on ml-latest-small", None, "We lack the data"),
        ],
        "The gains over factorisation come with our additions. As published, TAMMF loses to a plain "
        "`BiasedMF`.",
    ),
    Paper(
        "ITFR",
        "With our mix of its parts, it scores above SASRec and above each of its branches.",
        [
            *(
                Claim(f"It beats {rival} (the paper: {size}%)", experiment, "ITFR", rival, metric, size)
                for rival, size in (("SASRec", 5.1), ("TiSASRec", 11.2), ("IAFR", 2.8))
                for experiment, metric in (
                    ("itfr-beauty", _SAMPLED),
                    ("itfr-beauty", _NDCG),
                    ("itfr-ml-100k", _NDCG),
                )
            ),
            *(
                Claim(f"It beats {rival} (our question)", f"itfr-{data}", "ITFR", rival, _NDCG)
                for rival, data in (("FadedRidge", "beauty"), ("FadedRidge", "ml-100k"), ("Pop", "ml-100k"))
            ),
            Claim("It beats all three on ML-1M, by 1.5% to 2%", None, "Not run: it takes hours on a CPU"),
            Claim("The same in the published forms", None, "Not run: it takes hours on a CPU"),
        ],
        "The sizes are the paper's for Beauty. All four models have the same loss and training aids. ITFR "
        "also has our mix of its branches with links between items, which the paper does not have, so its "
        "lead is no evidence for the paper's way of joining the branches. The ranking of the models is "
        "much the same under [`by-date`](#by-date-beauty), where the scores are about a third as high: ITFR "
        "stays first, but `FadedRidge` passes SASRec. No model ranks new items well among all items there. "
        "Recent popularity is worse than popularity, because the items that were in fashion at the end of "
        "the training rows had faded by the test period.",
    ),
    Paper(
        "AM_LST",
        "It predicts ratings a little better than LFM. A fixed mix does as well as its attention.",
        [
            *(
                Claim(text, f"am_lst-{data}", f"AM_LST, {form}", f"RA_LST, {form}", metric, difference=by)
                for text, metric, by in (
                    ("Attention beats a fixed mix, by 0.08", "rmse", 0.08),
                    ("Attention beats a fixed mix, by 0.02", _NDCG, 0.02),
                )
                for data, form in (
                    ("ml-1m", "no links"),
                    ("ml-1m", "paper, 20 epochs"),
                    ("ml-100k", "no links"),
                    ("ml-100k", "paper"),
                )
            ),
            *(
                Claim(_BEATS_LFM, f"am_lst-{data}", f"AM_LST{form}", f"LFM{form}")
                for data, form in (
                    ("ml-1m", ""),
                    ("ml-1m", ", paper, 20 epochs"),
                    ("ml-100k", ""),
                    ("ml-100k", ", paper"),
                )
            ),
            *(
                Claim(
                    "It ranks better than the ridge (our question)",
                    f"am_lst-{data}",
                    "AM_LST",
                    "FadedRidge",
                    _NDCG,
                )
                for data in ("ml-1m", "ml-100k")
            ),
            Claim(
                "It ranks better than a GRU (our question)",
                "am_lst-ml-1m",
                "AM_LST",
                "GRU4Rec, 20 epochs",
                _NDCG,
            ),
            Claim("It ranks better than a GRU (our question)", "am_lst-ml-100k", "AM_LST", "GRU4Rec", _NDCG),
            Claim("The same on Netflix", None, "We lack the data"),
        ],
        "Most of the default's ranking comes from our links between items. "
        "The published forms rank by their predicted ratings, and so both are far below `Pop`. GRU4Rec "
        "has no ratings to fit. The runs that are marked 20 epochs reached that limit, so more might improve "
        "them. In a check during development, which no script repeats, the best gate that we could fit "
        "gained only about 0.002 in validation RMSE over a fixed mix.",
    ),
    Paper(
        "HARMF",
        "It is level with DRMF and with `Bias` on reviews. Text helps for new items.",
        [
            *(
                Claim(
                    "It beats DRMF by 2.9% or more",
                    "harmf-instruments",
                    f"HARMF{form}",
                    f"DRMF{form}",
                    size=2.9,
                )
                for form in ("", ", paper")
            ),
            *(
                Claim(
                    "Text models beat PMF by 18% or more",
                    "harmf-instruments",
                    f"{model}, paper",
                    "PMF, paper",
                    size=18,
                )
                for model in ("ConvMF", "DRMF")
            ),
            *(
                Claim("The text helps (our question)", experiment, "HARMF", "HARMF, shuffled text")
                for experiment in ("harmf-instruments", "harmf-plots")
            ),
            Claim("The same on Instant Video, Kindle and Yelp", None, "We lack the data"),
        ],
        "The paper's PMF has no mean and no biases, and `Bias`, which reads no text, beats all the "
        "published forms. On the plots, the paper's encoders find half of the gain and our kernel regression "
        "the rest. In checks during development, which no script repeats, linear models of the reviews "
        "gained 0.2% at most, and part of the plots' gain came from their length: better-known films have "
        "longer plots.",
    ),
    Paper(
        "NMACDR",
        "It is level with PTUPCDR. Neither the neighbours nor the attention help.",
        [
            *(
                Claim("It beats PTUPCDR by 2.9% or more", pair, "NMACDR", "PTUPCDR", metric, 2.9)
                for pair in _DOMAINS
                for metric in ("rmse", "mae")
            ),
            Claim(
                "It beats PTUPCDR by 2.9% or more", _DOMAINS[0], "NMACDR, paper", "PTUPCDR, paper", size=2.9
            ),
            Claim("Neighbours help", _DOMAINS[0], "NMACDR", "NMACDR, no neighbours"),
            Claim("Multi-head attention helps", _DOMAINS[0], "NMACDR", "NMACDR, no attention"),
            *(Claim(f"It beats {rival}", _DOMAINS[0], "NMACDR", rival) for rival in ("EMCDR", "CMF")),
            *(
                Claim("A second domain helps (our question)", _DOMAINS[0], model, "Bias")
                for model in ("NMACDR", "NMACDR, paper")
            ),
            Claim("The same on the paper's four pairs", None, "We lack the data"),
        ],
        "The ablations tie on the Douban pairs too, and for users with at most five source ratings. Only "
        "NMACDR and PTUPCDR weigh the absolute error, which explains their lead in MAE. In a check during "
        "development, which no script repeats, the meta network added under 0.2% on validation users to the "
        "linear start, which is the same for everyone.",
    ),
]
