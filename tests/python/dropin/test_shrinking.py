"""Arena shrinkage gives memory back, but not after each call of a series."""

from types import SimpleNamespace

import ortlane
import pytest
from onnxruntime import RunOptions
from ortlane.dropin import shrinking

from .models import assert_same, rows

KEY = "memory.enable_memory_arena_shrinkage"


class Clock:
    """Stands for time, for timers and for the trim, and notes when that is called."""

    def __init__(self):
        self.now, self.trims, self._timers = 0.0, [], []

    def timer(self, seconds, action):
        return SimpleNamespace(start=lambda: self._timers.append((self.now + seconds, action)))

    def advance(self, seconds):
        end = self.now + seconds
        while self._timers and self._timers[0][0] <= end:
            self.now, action = self._timers.pop(0)
            action()
        self.now = end


@pytest.fixture
def clock(monkeypatch):
    made = Clock()
    monkeypatch.setattr(shrinking, "time", SimpleNamespace(monotonic=lambda: made.now))
    monkeypatch.setattr(shrinking, "Timer", made.timer)
    monkeypatch.setattr(ortlane.Model, "trim", lambda _: made.trims.append(made.now))
    return made


def test_a_lone_call_trims_at_once(clock, session):
    options = RunOptions()
    session.run(None, {"x": rows(0)}, options)
    options.add_run_config_entry(KEY, "cpu:0")
    for _ in range(2):
        clock.advance(2)
        session.run(None, {"x": rows(0)}, options)
    clock.advance(60)
    assert clock.trims == [2, 4]


def test_a_series_trims_now_and_then_and_once_it_has_ended(clock, session, stock, device):
    options = RunOptions()
    options.add_run_config_entry(KEY, "cpu:0")
    for seed in range(100):
        feed = {"x": rows(seed)}
        assert_same(session.run(None, feed, options), stock.run(None, feed))
        clock.advance(0.25)
    clock.advance(60)
    assert clock.trims == [0, 10, 20, 25.75]
    assert (session.stats()["graph_replays"] > 90) == (device == "cuda")
