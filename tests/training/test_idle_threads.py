"""How idle threads wait. benchmarks/speed/start_up.py measures what that gains."""

import os
from contextlib import contextmanager
from threading import Event

import pytest
import torch
from support import fit, run_python

from recbole_ext.common.spinning import SHORT_SPIN
from recbole_ext.training import idle_threads

on_linux = pytest.mark.skipif(not idle_threads._SCHEDULER_FIGURES.exists(), reason="It needs Linux.")


@pytest.fixture
def nothing_chosen(monkeypatch):
    for key in (*SHORT_SPIN, "KMP_BLOCKTIME"):
        monkeypatch.delenv(key, raising=False)


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ({}, "passive 20000"),
        ({"OMP_WAIT_POLICY": "active"}, "active None"),
        ({"GOMP_SPINCOUNT": "9"}, "None 9"),
    ],
)
def test_idle_threads_spin_briefly_unless_the_user_has_chosen(monkeypatch, nothing_chosen, chosen, expected):
    for key, value in chosen.items():
        monkeypatch.setenv(key, value)
    code = "import os, recbole_ext; print(os.getenv('OMP_WAIT_POLICY'), os.getenv('GOMP_SPINCOUNT'))"
    assert run_python("-c", code).stdout.strip() == expected


def test_spinning_stops_while_threads_wait_for_a_core(monkeypatch):
    held, states = [], []

    @contextmanager
    def holding(work):
        held.append(work)
        yield
        held.pop()

    def shares(done):
        for share in (0.0, 0.2, 0.9, 0.9, 0.2, 0.01, 0.9):
            yield share
            states.append(len(held))

    monkeypatch.setattr(idle_threads, "_in_a_thread", holding)
    monkeypatch.setattr(idle_threads, "_waiting_shares", shares)
    idle_threads._watch(Event())
    assert (states, held) == ([0, 0, 1, 1, 1, 0, 1], [])


@on_linux
def test_the_idle_team_outnumbers_the_cores():
    done, before, during = Event(), set(idle_threads._seconds_waited()), set()
    done.wait = lambda: during.update(idle_threads._seconds_waited())
    with idle_threads._in_a_thread(lambda _: idle_threads._hold_an_idle_team(done)):
        pass
    assert len(during - before) > len(os.sched_getaffinity(0))


@on_linux
@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="It needs MKL.")
@pytest.mark.parametrize(("protocol", "is_striped"), [("top-n", True), ("none", False)])
def test_products_are_striped_only_where_recboles_numbers_need_not_hold(
    toy, monkeypatch, protocol, is_striped
):
    for key, value in SHORT_SPIN.items():
        monkeypatch.setenv(key, value)
    stripes, during = idle_threads._library().mkl_serv_get_num_stripes, []
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch.optim.Adam, "zero_grad", lambda *_, **__: during.append(stripes()))
    fit("BPR", epochs=1, protocol=protocol)
    assert {count == 1 for count in during} == {is_striped}
    assert stripes() <= 0
