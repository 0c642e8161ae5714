"""The commands that `fetch` prints work on the downloads as they unpack."""

import io
import json
import shlex
import tarfile

import pytest
from reading import write, written, zipped

from recbole_ext.cli import main

YELP = {
    "yelp_academic_dataset_review.json": json.dumps({"user_id": "ann", "business_id": "b", "stars": 4}),
    "yelp_academic_dataset_business.json": json.dumps({"business_id": "b", "name": "Jo"}),
}
DOUBAN = {
    f"douban_dataset(text information)/{domain}reviews_cleaned.txt": (
        f'"user_id"\t"{domain}_id"\t"rating"\n"ann"\t"{domain}"\t"4"\n'
    )
    for domain in ("book", "movie", "music")
}


def tarred(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def run_as_printed(name, files, capsys):
    write({f"FOLDER/{path}": content for path, content in files.items()})
    assert main(["fetch", name]) == 1
    command = shlex.split(capsys.readouterr().err.partition("run: recbole-ext")[2])
    assert main([*command, "--name=shop"]) == 0


TAR = {"Yelp JSON/yelp_dataset.tar": tarred(YELP), "Yelp JSON/Terms.pdf": ""}


@pytest.mark.parametrize(
    "files",
    [
        TAR,
        TAR | {f"Yelp JSON/yelp_dataset/{name}": text for name, text in YELP.items()},
        TAR | {"Yelp-JSON.zip": zipped(TAR)},
    ],
)
def test_yelp(files, capsys):
    run_as_printed("yelp", files, capsys)
    assert (written(), written("item")) == (["ann,b,4"], ["b,Jo"])


@pytest.mark.parametrize("domain", ["book", "movie", "music"])
def test_douban(domain, capsys):
    run_as_printed(f"douban-{domain}", DOUBAN, capsys)
    assert written() == [f"ann,{domain},4"]
