"""Which rows of which accuracy experiment the results page sets against each other."""

from typing import NamedTuple


class Contest(NamedTuple):
    """`model` against the best of `rivals`."""

    experiment: str
    model: str
    rivals: tuple[str, ...]
    metric: str = "rmse"


_NDCG = "ndcg@10"
_OF_RATINGS = ("myFM", "Surprise SVD", "BiasedMF", "Bias")
_OF_SEQUENCES = ("SASRec", "TiSASRec", "FadedRidge", "Pop")
_OF_DOMAINS = ("myFM", "PTUPCDR", "EMCDR", "CMF", "BiasTransfer")
_SIMPLE_LISTS = ("EASE", "Pop")

AGAINST_PEERS = [
    *(
        Contest(f"tammf-{data}", "TAMMF", _OF_RATINGS)
        for data in ("ml-100k", "filmtrust", "ml-1m", "by-time")
    ),
    *(Contest(f"am_lst-{data}", "AM_LST", ("LFM", "Bias")) for data in ("ml-100k", "ml-1m")),
    Contest("harmf-instruments", "HARMF", ("myFM", "DRMF", "ConvMF", "Bias")),
    Contest("harmf-plots", "HARMF", ("myFM", "Bias")),
    *(Contest(f"nmacdr-{pair}", "NMACDR", _OF_DOMAINS) for pair in ("baby-toys", "book-music", "music-book")),
    *(Contest(f"lists-{data}", "TAMMF", _SIMPLE_LISTS, _NDCG) for data in ("top-n", "by-time")),
    Contest("lists-instruments", "HARMF", _SIMPLE_LISTS, _NDCG),
    *(
        Contest(f"lists-{pair}", "NMACDR", ("Pop",), _NDCG)
        for pair in ("baby-toys", "book-music", "music-book")
    ),
    *(Contest(f"lists-{data}", "Blend", _SIMPLE_LISTS, _NDCG) for data in ("top-n", "by-time", "ml-1m")),
    *(Contest(f"itfr-{data}", "ITFR", _OF_SEQUENCES, _NDCG) for data in ("ml-100k", "beauty")),
    Contest("itfr-ml-1m", "ITFR, 10 epochs", _OF_SEQUENCES, _NDCG),
    Contest("am_lst-ml-100k", "AM_LST", ("GRU4Rec", "FadedRidge"), _NDCG),
    Contest("am_lst-ml-1m", "AM_LST", ("GRU4Rec, 20 epochs", "FadedRidge"), _NDCG),
    Contest("lists-instruments", "Blend", _SIMPLE_LISTS, _NDCG),
    *(
        Contest(f"lists-{pair}", "Blend", ("Pop",), _NDCG)
        for pair in ("baby-toys", "book-music", "music-book")
    ),
]

AGAINST_CONTROLS = [
    *(
        Contest("tammf-ml-100k", "TAMMF", (f"TAMMF, {variant}",))
        for variant in ("no fading of vectors", "no recency logit", "no residuals", "no replay")
    ),
    Contest("lists-by-time", "TAMMF", ("TAMMF, no decay",), _NDCG),
    Contest("am_lst-ml-100k", "AM_LST", ("RA_LST",)),
    *(Contest(f"harmf-{data}", "HARMF", ("HARMF, shuffled text",)) for data in ("instruments", "plots")),
    Contest("lists-plots", "HARMF", ("HARMF, shuffled text",), _NDCG),
    Contest("lists-baby-toys", "NMACDR", ("NMACDR, no neighbours",), _NDCG),
    *(Contest("nmacdr-baby-toys", "NMACDR", (f"NMACDR, no {part}",)) for part in ("neighbours", "attention")),
]
