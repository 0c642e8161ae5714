"""What differs on Windows."""

import os
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

from recbole_ext import from_dataframe
from recbole_ext.data.sources import shell
from recbole_ext.experiments.identity import run_key

from recbole.config import Config

WORDS = ["--out=a", "--out=my data", r"--resume=saved\a.pth", "--topk=[5,10]", "{'a': 1}", "R&D", "数据", ""]
AWKWARD = ["$HOME", 'say "a"', "`a`", "a!", "my data\\", r"\\server\my data", 'a \\"b']


def test_a_posix_shell_reads_back_the_words():
    command = shell.join(["printf", "%s|", *WORDS, *AWKWARD])
    assert subprocess.check_output(["sh", "-c", command], text=True).split("|")[:-1] == WORDS + AWKWARD
    assert shlex.split(command)[2:] == WORDS + AWKWARD


def test_windows_gets_double_quotes(monkeypatch):
    here = shell.join(WORDS)
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))
    assert shell.join(WORDS) == here
    for word in WORDS[1:] + AWKWARD:
        assert shell.quote(word).startswith('"')
        # Python's own quoting for Windows heeds only spaces.
        assert shell.quote(f" {word}") == subprocess.list2cmdline([f" {word}"])


def test_the_command_after_a_conversion_has_no_single_quotes(toy):
    assert ' "--data_path=my data" ' in str(from_dataframe(toy, name="shop", out="my data"))


def test_a_changed_file_changes_the_key_where_ctime_is_the_time_of_creation(toy, monkeypatch):
    def stat(path, **options):
        about = os.stat(path, **options)
        facts = {name: getattr(about, name) for name in dir(about) if name.startswith("st_")}
        return SimpleNamespace(**facts | {"st_ctime": 0, "st_ctime_ns": 0})

    monkeypatch.setattr(Path, "stat", stat)
    config, file = Config("Bias", "toy"), Path("dataset/toy/toy.inter")
    os.utime(file, (1e9, 1e9))
    before = run_key(config)
    file.write_text(file.read_text().replace("\t3.0\t", "\t4.0\t"))
    assert run_key(config) != before
