import itertools

import numpy as np
import onnx.parser
import onnxruntime
import ortlane
import pytest
from python_support import AFFINE, assert_affine, build, fails, on_cpu, oracle, rows

X = {"x": np.full((1, 256), 0.5, np.float32)}

# Each draws the output `{y}` from x.
DRAWS = {
    "RandomNormal": "{y} = RandomNormal<shape = [1, 256]>()",
    "RandomUniform": "{y} = RandomUniform<shape = [1, 256]>()",
    "RandomNormalLike": "{y} = RandomNormalLike(x)",
    "RandomUniformLike": "{y} = RandomUniformLike(x)",
    "Bernoulli": "{y} = Bernoulli(x)",
    "Multinomial": "{y}_ = Multinomial<sample_size = 256>(x)  {y} = Cast<to = 1>({y}_)",
    "Dropout": "{y} = Dropout(x, half, yes)",
    "If": """{y} = If(yes) <then_branch = t () => (float[1, 256] a) {{ a = RandomNormalLike(x) }},
        else_branch = e () => (float[1, 256] b) {{ b = Neg(x) }}>""",
    "Loop": """{y} = Loop(once, yes, x) <body = b (int64 i, bool on, float[1, 256] v)
        => (bool more, float[1, 256] w) {{ more = Identity(on)  w = RandomNormalLike(v) }}>""",
    "function": "{y} = test.Noise(x)",
    "nested function": "{y} = test.Outer(x)",
    "function whose seed is left out": "{y} = test.Seedable(x)",
}
FUNCTIONS = {
    "Noise": "(x) => (y) { y = RandomNormalLike(x) }",
    "Outer": "(x) => (y) { a = test.Noise(x)  b = test.Noise(x)  y = Sub(a, b) }",
    "Seedable": "<s> (x) => (y) { y = RandomNormalLike<seed: float = @s>(x) }",
}


def drawing_twice(draw):
    opsets = 'opset_import: ["": 21, "test": 1]'
    text = f"""<ir_version: 10, {opsets}>
        g (float[1, 256] x) => (float[1, 256] y, float[1, 256] z)
        <float half = {{0.5}}, bool yes = {{1}}, int64 once = {{1}}>
        {{ {draw.format(y="y")}  {draw.format(y="z")} }}"""
    text += "".join(f'<domain: "test", {opsets}> {name} {body}' for name, body in FUNCTIONS.items())
    return onnx.parser.parse_model(text).SerializeToString()


NOISY = drawing_twice(DRAWS["RandomNormalLike"])


def draws(model, calls=3):
    return [value.tobytes() for _ in range(calls) for value in model.run(X).values()]


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_seed_repeats_a_load_and_nothing_else(draw):
    model = drawing_twice(draw)
    first, second = on_cpu(model, seed=7), on_cpu(model, seed=7)
    drawn = draws(first)
    assert draws(second) == drawn
    assert not first.report().notices
    others = [draws(on_cpu(model, seed=seed)) for seed in (0, 8, 2**64 - 1)]
    assert len({*drawn, *itertools.chain(*others)}) == 4 * len(drawn)


def test_seeded_nodes_are_uncorrelated_and_keep_their_distribution():
    model = on_cpu(NOISY, seed=1)
    y, z = np.concatenate([list(model.run(X).values()) for _ in range(40)], 2).reshape(2, -1)
    # Each bound is five standard errors or more.
    assert abs(np.corrcoef(y, z)[0, 1]) < 0.05
    assert abs(y.mean()) < 0.05
    assert abs(y.std() - 1) < 0.05


@pytest.mark.parametrize(
    "draw", ["{y} = RandomNormalLike<seed = 5.0>(x)", "{y} = test.Seedable<s = 5.0>(x)"]
)
def test_a_nodes_own_seed_wins(draw):
    model = drawing_twice(draw)
    np.testing.assert_equal(on_cpu(model, seed=7).run(X), oracle(model, X))


def test_a_seed_neither_reads_nor_sets_the_runtimes_own():
    onnxruntime.set_seed(1)
    plain, seeded = oracle(NOISY, X), draws(on_cpu(NOISY, seed=7))
    np.testing.assert_equal(oracle(NOISY, X), plain)
    onnxruntime.set_seed(2)
    assert draws(on_cpu(NOISY, seed=7)) == seeded


def test_a_file_draws_as_its_bytes_do(tmp_path):
    (tmp_path / "noisy.onnx").write_bytes(NOISY)
    from_file = ortlane.Model(tmp_path / "noisy.onnx", device="cpu", seed=7, verify=1)
    assert draws(from_file) == draws(on_cpu(NOISY, seed=7))
    assert "Nothing is verified" in from_file.report().notices[0]


def test_a_model_that_goes_to_the_runtimes_own_loader_is_seeded_too():
    model = onnx.load_from_string(NOISY)
    weight = onnx.numpy_helper.from_array(np.ones((64, 256), np.float32), "twice")
    model.graph.initializer.extend([weight, weight])
    model.graph.node.append(onnx.helper.make_node("Mul", ["x", "twice"], ["unused"]))
    first, again, other = (on_cpu(model.SerializeToString(), seed=seed) for seed in (7, 7, 8))
    assert "loaded the weights itself" in first.report().notices[0]
    assert draws(first) == draws(again) != draws(other)


def test_replicas_do_not_repeat_each_other():
    text = "(float[1, 256] s) => (float[1, 256] y) { y = RandomNormalLike(s) }"

    def first_steps():
        model = ortlane.Model(build(text), device=["cpu", "cpu"], state={"s": "y"}, seed=7)
        sequences = [model.sequence(), model.sequence()]
        drawn = [each.run({}, outputs=["y"])["y"].tobytes() for each in sequences]
        assert [replica.requests for replica in model.report().replicas] == [1, 1]
        return drawn

    one, other = first_steps()
    assert one != other
    assert first_steps() == [one, other]


def test_a_pipelines_models_draw_other_numbers_from_one_seed():
    def noise(given, made):
        text = f"(float[1, 256] {given}) => (float[1, 256] {made})"
        return on_cpu(build(f"{text} {{ {made} = RandomNormalLike({given}) }}"), seed=7)

    def run():
        return ortlane.Pipeline([noise("x", "y"), noise("y", "z")]).run(X, outputs=["y", "z"])

    drawn = run()
    np.testing.assert_equal(run(), drawn)
    assert not np.array_equal(drawn["y"], drawn["z"])
    with fails("invalid_argument", "seed is for loading a model"):
        ortlane.Pipeline([noise("x", "y")], seed=7)


def test_a_model_that_does_not_draw_is_unchanged(random):
    x = rows(random)
    assert_affine(on_cpu(build(AFFINE), seed=7).run({"x": x}), x)


@pytest.mark.parametrize("seed", [-1, 1.5, 2**64])
def test_a_seed_is_a_whole_number(seed):
    with fails("invalid_argument", "seed must be a whole number"):
        on_cpu(NOISY, seed=seed)
