import json
from pathlib import Path

import pytest

from recbole_ext import DataError
from recbole_ext.sources import amazon, beauty, filmtrust, plots, ratings

SOURCE, TARGET = Path("ratings.txt"), Path("filmtrust/filmtrust.inter")


def test_filmtrust_keeps_every_line():
    SOURCE.write_bytes(b"1 1 2\r\n1 2 3.5\r\n\r\n1 1 4\r\n")
    filmtrust.convert(SOURCE, TARGET)
    assert (
        TARGET.read_text() == "user_id:token\titem_id:token\trating:float\n1\t1\t2.0\n1\t2\t3.5\n1\t1\t4.0\n"
    )


@pytest.mark.parametrize("text", ["", "1,1,2\n", "user item rating\n1 1 2\n", "1 1 2\n1 2\n"])
def test_another_layout_is_refused_and_nothing_written(text):
    SOURCE.write_text(text)
    with pytest.raises(DataError, match=r"Cannot read ratings\.txt"):
        filmtrust.convert(SOURCE, TARGET)
    assert not TARGET.exists()


def test_beauty_keeps_categories_whole_and_quotes_as_text():
    Path("events.tsv").write_text("user_id\titem_id\ttimestamp\nNA\t007\t5\n")
    Path("items.csv").write_text('item_id,brand,categories,title\n007,,"Hair Care|Gels, Wax","A 2""\tcomb"\n')
    beauty.convert(Path("events.tsv"), Path("items.csv"), Path("shop"))
    assert Path("shop/shop.inter").read_text().splitlines()[1] == "NA\t007\t5"
    assert Path("shop/shop.item").read_text().splitlines()[1] == '007\t\tHair_Care Gels,_Wax\tA 2" comb'
    with pytest.raises(DataError, match=r"Cannot read items\.csv .* user_id, item_id, timestamp"):
        beauty.convert(Path("items.csv"), Path("items.csv"), Path("shop"))


def test_amazon_keeps_ids_quotes_and_empty_reviews():
    review = {"reviewerID": "NA", "asin": "007", "overall": 4.0, "unixReviewTime": 1393545600}
    lines = [{**review, "reviewText": 'A 12"\tcable,\nfine'}, {**review, "reviewText": ""}, review]
    Path("reviews.json").write_text("\n".join(map(json.dumps, lines)))
    amazon.convert(Path("reviews.json"), Path("shop"))
    start = "NA\t007\t4.0\t1393545600\t"
    assert Path("shop/shop.inter").read_text().splitlines()[1:] == [start + 'A 12" cable, fine', start, start]
    Path("reviews.json").write_text('{"asin": "007"}')
    with pytest.raises(DataError, match=r"Cannot read reviews\.json .* reviewerID"):
        amazon.convert(Path("reviews.json"), Path("shop"))


def test_plots_join_the_bundled_ratings():
    Path("plots.csv").write_text('item_id,plot\n1,"a boy, a toy"\n')
    plots.convert(Path("plots.csv"), Path("films"))
    assert Path("films/films.item").read_text() == "item_id:token\tplot:token_seq\n1\ta boy, a toy\n"
    assert len(Path("films/films.inter").read_text().splitlines()) == 100_001


def test_bare_ratings_keep_their_ids_and_refuse_a_header():
    SOURCE.write_text("NA,007,4,1390953600\n")
    ratings.convert(SOURCE, ",", Path("shop"))
    header = "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"
    assert Path("shop/shop.inter").read_text() == header + "NA\t007\t4\t1390953600\n"
    for text in ("user,item,rating\n1,2,3\n", "1\t2\t3\n"):
        SOURCE.write_text(text)
        with pytest.raises(DataError, match=r"Cannot read ratings\.txt .* no header"):
            ratings.convert(SOURCE, ",", Path("shop"))
