"""Random graphs over a masked sequence, of which some ignore padding and most nearly do."""

import random

import numpy as np
import random_graphs

PORTS = "(float[N,T,2] x, int64[N,T] mask) => (float[] y)"
PRELUDE = (
    "m = Cast<to=1>(mask) column = Unsqueeze(m, {2}) row = Unsqueeze(m, {1})"
    " n = Shape<start=1, end=2>(x) len = Squeeze(n) j = Range({0}s, len, {1}s)"
    " i = Unsqueeze(j, {1}) nn = Concat<axis=0>(n, n) ninf = Constant<value_float=-inf>()"
)


def masking(rng, scores, y):
    """Makes `y` from `scores`, with a mask that may be wrong."""
    low = rng.choice(["{-1e4}fs", "{-1e9}fs", "{-3.4028234e38}fs", "ninf", "{-3}fs"])
    mask = rng.choice(["row", "row", "row", "column"])
    compare = rng.choice(["Less", "LessOrEqual", "LessOrEqual", "Greater", "GreaterOrEqual"])
    shift = rng.choice([0, 0, 1, -1])
    return rng.choice(
        [
            f"{y}o = Sub({{1}}fs, {mask}) {y}b = Mul({y}o, {low}) {y} = Add({scores}, {y}b)",
            f"{y}c = Cast<to=9>({mask}) {y} = Where({y}c, {scores}, {low})",
            f"{y}o = Mul(row, column) {y}c = Equal({y}o, {{0}}fs)"
            f" {y} = Where({y}c, {low}, {scores})",
            f"{y}o = Add(i, {{{shift}}}s) {y}c = {compare}(j, {y}o)"
            f" {y} = Where({y}c, {scores}, {low})",
            f"{y}o = Expand({low}, nn) {y}b = Trilu<upper={rng.choice([0, 1, 1])}>({y}o,"
            f" {{{shift + 1}}}s) {y} = Add({scores}, {y}b)",
            f"{y} = Mul({scores}, {mask})",
        ]
    )


def steps(rng, a, b, shape, y):
    axis = rng.randrange(len(shape))
    pairs = f"{y}t = Transpose<perm=[0,2,1]>({b}) {y}s = MatMul({a}, {y}t)"
    unary = ["Relu", "Tanh", "Exp", "Log", "Sqrt", "Abs", "Neg", "Reciprocal", "Sigmoid", "Erf"]
    reduce = rng.choice(["Sum", "Sum", "Max", "Min", "Mean", "L2", "Prod"])
    before = rng.randrange(3)
    return [
        *[
            f"{pairs} {masking(rng, f'{y}s', f'{y}m')}"
            f" {y}p = Softmax<axis={rng.choice([1, 2, 2, 2])}>({y}m) {y} = MatMul({y}p, {b})"
        ]
        * 5,
        f"{pairs} {y} = Identity({y}s)",
        masking(rng, a, y),
        *[f"{y} = {rng.choice(unary)}({a})"] * 2,
        f"{y} = {rng.choice(['Add', 'Sub', 'Mul', 'Div', 'Max', 'Min'])}({a}, {b})",
        *[f"{y} = Mul({a}, column)"] * 2,
        f"{y} = Add({a}, W{{{shape[-1]}}})",
        f"{y} = LayerNormalization({a}, W{{{shape[-1]}}})",
        f"{y}c = Cast<to=9>(column) {y} = Where({y}c, {a}, {rng.choice(['ninf', '{0}fs'])})",
        *[f"{y} = Reduce{reduce}<keepdims={rng.randrange(2)}>({a}, {{{axis}}})"] * 3,
        f"{y} = CumSum<reverse={rng.randrange(2)}>({a}, {{{axis}}}s)",
        f"{y}t = Transpose<perm=[0,2,1]>({a})"
        f" {y}c = Conv<pads=[{before},{2 - before}]>({y}t, W{{2,{shape[-1]},3}})"
        f" {y} = Transpose<perm=[0,2,1]>({y}c)",
        f"{y}f = Cast<to=1>({rng.choice('ij')}) {y} = Add({a}, {y}f)",
        f"{y} = Slice({a}, {{0}}, {rng.choice(['{1}', '{2}', 'n'])}, {{{axis}}})",
        f"{y} = Trilu<upper={rng.randrange(2)}>({a})",
        *rng.sample(random_graphs.steps(rng, a, b, shape, y), 8),
    ]


def grow(seed, build):
    calls = [
        {"x": np.ones((2, length, 2), "f"), "mask": np.ones((2, length), np.int64)}
        for length in (5, 6)
    ]
    return random_graphs.grow_body(random.Random(seed), build, PORTS, calls, steps, PRELUDE, 5)
