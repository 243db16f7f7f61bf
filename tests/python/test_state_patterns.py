"""The option `state` with patterns, and the decoders that they are for."""

import numpy as np
import pytest
from python_support import assert_same, build, fails, on_cpu, oracle

CACHE = {"past.*": "present.*"}
# Its own cache grows. The encoder's keys are an input with no output.
SPLIT = build("""(float[b,1] x, float[b,p] "past.0.decoder", float[b,e] "past.0.encoder")
    => (float[b,1] y, float[b,all] "present.0.decoder") {
    "present.0.decoder" = Concat<axis=1>("past.0.decoder", x)
    seen = Concat<axis=1>("present.0.decoder", "past.0.encoder")
    axes = Constant<value_ints=[1]>()
    y = ReduceMean(seen, axes) }""")
MERGED = build("""(float[b,1] x, float[b,e] encoded, float[b,p] "past.own", float[b,k] "past.cross",
     bool[1] use_cache_branch)
    => (float[b,1] y, float[b,all] "present.own", float[b,k] "present.cross") {
    seen, "present.own", "present.cross" = If(use_cache_branch) <
      then_branch = later () => (float[b,?] seen1, float[b,?] own1, float[?,?] cross1) {
        own1 = Concat<axis=1>("past.own", x)
        cross1 = Constant<value = float[0,1] {}>()
        seen1 = Concat<axis=1>(own1, "past.cross") },
      else_branch = first () => (float[b,?] seen0, float[b,?] own0, float[?,?] cross0) {
        own0 = Identity(x)
        cross0 = Neg(encoded)
        seen0 = Concat<axis=1>(own0, cross0) }>
    axes = Constant<value_ints=[1]>()
    y = ReduceMean(seen, axes) }""")
TWO = build("""(float[1] in_a, float[1] in_b) => (float[1] out_a, float[1] out_b, float[1] a_2)
    { out_a = Neg(in_a)  out_b = Add(in_a, in_b)  a_2 = Add(in_a, in_a) }""")
ONES = {"in_a": [1], "in_b": [1]}


def after_one_step(state):
    sequence = on_cpu(TWO, state=state).sequence(ONES)
    sequence.run({})
    return {name: value.item() for name, value in sequence.state().items()}


def test_a_pattern_pairs_the_ports_that_differ_only_around_its_star():
    assert after_one_step({"in_*": "out_*"}) == {"in_a": -1, "in_b": 2}
    assert after_one_step({"in_*": "*_2"}) == {"in_a": 2}
    assert after_one_step({"in*b": "out*b"}) == {"in_b": 2}


def test_an_entry_that_names_an_input_comes_before_a_pattern():
    assert after_one_step({"in_*": "out_*", "in_a": "a_2"}) == {"in_a": 2, "in_b": 2}


def test_a_star_in_an_inputs_own_name_is_no_pattern():
    model = build('(float[1] "h*") => (float[1] next) { next = Cos("h*") }')
    sequence = on_cpu(model, state={"h*": "next"}).sequence()
    sequence.run({})
    assert sequence.state()["h*"] == 1


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"past*": "out_*"}, 'matches no pair of ports. The inputs are "in_a", "in_b"'),
        ({"in_*": "present*"}, "matches no pair"),
        ({"in_*": "out_a"}, r"one \* on each side"),
        ({"*_*": "*_*"}, r"one \* on each side"),
        ({"in_*": "*_2", "in*": "out*"}, 'Two patterns of state feed input "in_a"'),
    ],
    ids=str,
)
def test_a_wrong_pattern_is_refused(state, message):
    with fails("invalid_argument", message):
        on_cpu(TWO, state=state)


def test_an_input_that_has_no_output_is_held_and_never_taken_for_zeros(random):
    model, keys = on_cpu(SPLIT, state=CACHE), random.standard_normal((1, 5), "f")
    with fails("invalid_argument", '"past.0.encoder" is missing'):
        model.sequence().run({"x": [[1]]})
    sequence, own = model.sequence({"past.0.encoder": keys}), np.zeros((1, 0), "f")
    for x in random.standard_normal((4, 1, 1), "f"):
        wanted = oracle(SPLIT, {"x": x, "past.0.decoder": own, "past.0.encoder": keys})
        own = wanted.pop("present.0.decoder")
        assert_same(sequence.run({"x": x}), wanted)


def test_a_pattern_is_held_to_the_rules_of_pad():
    model = build("""(float[b,t] x, float[b,p] past) => (float[b,all] present)
        { present = Concat<axis=1>(past, x) }""")
    with fails("invalid_argument", 'the state "past" may grow'):
        on_cpu(model, state={"*ast": "*resent"}, pad={"t": [8]})


@pytest.mark.parametrize("verify", [0, 1])
def test_a_merged_decoders_placeholder_leaves_the_encoders_keys(random, verify):
    model, encoded = on_cpu(MERGED, state=CACHE, verify=verify), random.standard_normal((1, 5), "f")
    sequence, xs = model.sequence({"encoded": encoded}), random.standard_normal((1, 6), "f")
    for at in range(6):
        # Each of these must go on from the encoder's keys.
        if at == 2:
            sequence = sequence.fork()
        if at == 4:
            sequence = model.sequence(sequence.state() | {"encoded": encoded})
        y = sequence.run({"x": xs[:, at : at + 1], "use_cache_branch": [at > 0]})["y"]
        assert y.item() == pytest.approx(np.hstack([xs[:, : at + 1], -encoded]).mean(), abs=1e-6)
    assert_same(sequence.state(), {"past.cross": -encoded, "past.own": xs})

    # With the keys given, the first step may use the cache, which must then be empty.
    given = model.sequence({"encoded": encoded, "past.cross": encoded})
    y = given.run({"x": [[3]], "use_cache_branch": [True]})["y"]
    assert y.item() == pytest.approx(np.append(encoded, 3).mean(), abs=1e-6)


def test_the_state_of_any_other_model_may_become_empty():
    model = build("""(float[n] queue, bool[n] kept) => (float[m] rest)
        { rest = Compress(queue, kept) }""")
    sequence = on_cpu(model, state={"queue": "rest"}).sequence({"queue": [1, 2]})
    sequence.run({"kept": [False, False]})
    assert sequence.state()["queue"].shape == (0,)
