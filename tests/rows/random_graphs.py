"""Random graphs that run, and that know nothing of where their rows are."""

import random

import numpy as np
import onnxruntime

# Few sizes, equal to the batch's or multiples of it, so that wrong axes often fit.
INPUTS = [("N", 2, 3), ("N", 6), ("N", "T", 2), ("N", 2, 2, 3), (2, 2, 3), (3, 6, 2)]


def listed(numbers):
    return "{" + ",".join(map(str, numbers)) + "}"


def steps(rng, a, b, shape, y):
    """Texts of nodes that make `y` from `a`, which has `shape`, and maybe from `b`."""
    rank = len(shape)
    axis = rng.randrange(rank)
    other = rng.randrange(rank)
    order = rng.sample(range(rank), rank)
    size = f"{y}n = Shape<start={other}, end={other + 1}>({rng.choice([a, b, 'x'])})"
    rows = f"{y}r = Shape<end=1>(x)"
    pieces = rng.choices(["{-1}", "{0}", "{1}", "{2}", "{3}", "{6}", f"{y}n", f"{y}r"], k=2)
    pieces.insert(rng.randrange(3), "{-1}")
    target = f"{size} {rows} {y}t = Concat<axis=0>({','.join(pieces)})"
    one_hot = [int(index == axis) for index in range(rank)]
    letters = "abcdefghij"[:rank]
    return [
        *[f"{target} {y} = Reshape({a}, {y}t)"] * 4,
        f"{rows} {y}t = Concat<axis=0>({y}r, {{-1}}) {y} = Reshape({a}, {y}t)",
        f"{y}t = Shape({b}) {y} = Reshape({a}, {y}t)",
        f"{y}t = Shape({b}) {y} = Expand({a}, {y}t)",
        f"{y} = Reshape({a}, {listed([-1, *shape[axis + 1 :]])})",
        f"{y} = Flatten<axis={axis}>({a})",
        *[f"{y} = Transpose<perm={order}>({a})"] * 2,
        f"{y} = Unsqueeze({a}, {{{axis}}})",
        f"{y} = Squeeze({a}, {{{axis}}})",
        f"{y} = Add({a}, {b})",
        f"{y} = Mul({a}, W{listed(shape[axis:])})",
        f"{y} = MatMul({a}, {b})",
        f"{y} = MatMul({a}, W{{{shape[-1]},2}})",
        f'{y} = Einsum<equation="{letters},{"".join(rng.sample(letters, rank))}->'
        f'{"".join(rng.sample(letters, max(rank - 1, 1)))}">({a}, {a})',
        f"{y} = Softmax<axis={axis}>({a})",
        f"{y} = CumSum({a}, {{{axis}}}s)",
        f"{y} = ReduceMax<keepdims={rng.randrange(2)}>({a}, {{{axis}}})",
        f"{y}, {y}i = TopK<axis={axis}>({a}, {{1}})",
        f"{y}i = ArgMax<axis={other}>({a}) {y} = GatherElements<axis={axis}>({b}, {y}i)",
        f"{y} = Gather<axis={axis}>({a}, {rng.choice(['{0}s', '{-1,0}'])})",
        f"{y}i = Reshape({{0}}, {{1,1}}) {y}u = ReduceMin({b}, {{0}})"
        f" {y} = ScatterND({a}, {y}i, {y}u)",
        f"{y} = Concat<axis={axis}>({a}, {b})",
        f"{y}, {y}u = Split<axis={axis}, num_outputs=2>({a})",
        f"{y} = Slice({a}, {{-1}}, {{-99}}, {{{axis}}}, {{-1}})",
        f"{size} {y} = Slice({a}, {{0}}, {y}n, {{{axis}}})",
        f"{y} = Pad({a}, {listed(one_hot + [0] * rank)})",
        f"{y} = Tile({a}, {listed(n + 1 for n in one_hot)})",
        f"{size} {y}f = Cast<to=1>({y}n) {y} = Add({a}, {y}f)",
        f"{y} = Conv({a}, W{listed([2, *shape[1:2], *[1] * (rank - 2)])})",
    ]


def grow_body(rng, build, ports, calls, steps_for, body="", most_values=6):
    """Adds steps from `steps_for` to `body`, keeping those that run on each of `calls`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL

    def model(body, last):
        return build(f"{ports} {{ {body} y = Identity({last}) }}")

    def shape_of(body, last):
        session = onnxruntime.InferenceSession(
            model(body, last).SerializeToString(), options, ["CPUExecutionProvider"]
        )
        for feeds in calls:
            [y] = session.run(None, feeds)
        return y.shape

    shapes = {"x": calls[-1]["x"].shape}
    wanted = rng.randint(2, most_values)
    while len(shapes) < wanted:
        last, name = list(shapes)[-1], f"v{len(shapes)}"
        step = rng.choice(steps_for(rng, last, rng.choice(list(shapes)), shapes[last], name))
        try:
            shape = shape_of(f"{body} {step}", name)
        except Exception:  # ONNX Runtime's errors have no closer base.
            continue
        if 0 < len(shape) < 6 and 0 < np.prod(shape) < 4000:
            body, shapes[name] = f"{body} {step}", shape
    return model(body, list(shapes)[-1])


def grow(seed, build):
    rng = random.Random(seed)
    declared = rng.choice(INPUTS)
    ports = f"(float[{','.join(map(str, declared))}] x) => (float[] y)"
    calls = [
        {"x": np.zeros([{"N": rows, "T": 6}.get(size, size) for size in declared], np.float32)}
        for rows in (1, 2)
    ]
    return grow_body(rng, build, ports, calls, steps)
