import signal

import ortlane
import pytest
from python_support import AFFINE, assert_affine, build, fails, rows


@pytest.fixture
def load(tmp_path):
    file = tmp_path / "affine.onnx"
    file.write_bytes(build(AFFINE))
    options = {"threads": 1, "max_batch": 4, "rewrites": {"all": False}}
    return lambda source=file: ortlane.Model(
        source, device="cpu", cache_dir=tmp_path / "cache", **options
    )


def test_warm_up_tunes_once_and_later_loads_find_the_result(load, random, monkeypatch):
    model = load()
    assert model.report().tuning.inputs == ""
    model.warm_up({"x": rows(random)}, tune=True)
    tuning = model.report().tuning
    assert tuning.inputs == "x [3,4]"
    assert [trial.settings for trial in tuning.trials] == ["defaults", "lanes=1", "lanes=4"]
    assert all(trial.seconds > 0 for trial in tuning.trials), tuning

    monkeypatch.setattr(ortlane.Model, "tune", lambda *_: pytest.fail("It searched again."))
    later = load(build(AFFINE))
    later.warm_up({"x": (3, 4)}, tune=True)
    assert later.report().tuning == tuning
    for x in rows(random), rows(random, 5):
        assert_affine(model.run({"x": x}), x)
        assert_affine(later.run({"x": x}), x)


def test_ctrl_c_or_the_callback_ends_the_search(load):
    model = load()
    with pytest.raises(KeyboardInterrupt):
        model.tune({"x": (3, 4)}, progress=lambda *_: signal.raise_signal(signal.SIGINT))
    heard = []
    tuning = model.tune({"x": (3, 4)}, progress=lambda *now: heard.append(now) or False)
    assert heard == [("defaults", 0, 3)]
    assert tuning.trials == []
    assert load().report().tuning.inputs == ""


@pytest.mark.parametrize("budget", [0, -1, float("nan")])
def test_a_budget_must_be_above_zero(load, budget):
    with fails("invalid_argument", "budget"):
        load().tune({"x": (3, 4)}, budget=budget)
