import numpy as np
from cli_models import from_text

NOISY = "(float[N,8] x) => (float[N,8] y, float[N,8] z) { y = RandomNormalLike(x)  z = Neg(x) }"


def test_a_seed_repeats_a_run(ortlane):
    np.save("x.npy", np.ones((2, 8), np.float32))
    words = (from_text(NOISY), "-i", "x.npy", "--device", "cpu", "--seed")
    first, again, other = (ortlane.results(*words, seed)["y"] for seed in ("1", "1", "2"))
    np.testing.assert_equal(again, first)
    assert not np.array_equal(other, first)


def test_check_compares_what_a_seeded_model_does_not_draw(ortlane):
    found = ortlane.json("check", from_text(NOISY), "--device", "cpu", "--seed", "1")
    assert found["agrees"]
    assert any('"y" other values at each run' in note for note in found["notes"])


def test_a_file_that_is_in_a_chain_twice_does_not_repeat_its_noise(ortlane):
    np.save("x.npy", np.zeros((2, 8), np.float32))
    # With the same noise twice, the result would be zeros again.
    model = from_text("(float[N,8] x) => (float[N,8] y) { n = RandomNormalLike(x)  y = Sub(n, x) }")
    words = (model, model, "--wires", "1.x=0.y", "-i", "x.npy", "--device", "cpu", "--seed", "1")
    assert ortlane.results(*words)["y"].all()
