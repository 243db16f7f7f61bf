"""Writes the models of the C++ tests into a folder. Usage: models.py FOLDER"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

HEADER = (
    '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "com.microsoft": 1, "test": 1],'
    ' producer_name: "ortlane tests", metadata_props: ["colour": "green"]>'
)
RANDOM = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return (RANDOM.standard_normal(shape) * scale).astype(np.float32)


def model(text, **weights):
    made = onnx.parser.parse_model(HEADER + text)
    made.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    )
    return made


def convolutions():
    # The uneven padding makes CUDA's kernel keep a buffer from one run to the next.
    pads = ["1,1,1,1"] * 5 + ["0,0,1,1"]
    layers = "".join(
        f"c{i} = Conv<pads=[{pad}]>(r{i}, w{i}) r{i + 1} = Tanh(c{i}) "
        for i, pad in enumerate(pads)
    )
    return model(
        f"g (float[N,16,H,W] x) => (float[N,16,?,?] y) {{ r0 = Neg(x) {layers} y = Neg(r6) }}",
        **{f"w{i}": normal(16, 16, 3, 3, scale=0.1) for i in range(6)},
    )


def ragged(count):
    """CUDA's Split and Concat read tables of unequal parts from pinned memory."""
    parts = ",".join(f"p{i}" for i in range(count))
    scaled = "".join(f"q{i} = Mul(p{i}, k{i}) " for i in range(count))
    joined = ",".join(f"q{i}" for i in reversed(range(count)))
    return model(
        f"g (float[N,820] x) => (float[N,820] y) {{ {parts} = Split<axis=1>(x, sizes) {scaled}"
        f" y = Concat<axis=1>({joined}) }}",
        sizes=np.array([*range(1, count), 820 - sum(range(count))]),
        **{f"k{i}": np.float32(i + 2) for i in range(count)},
    )


def stateless():
    """Every operator whose graphs may share a session, in the patterns that get fused."""
    return model(
        """g (float[B,S,32] x, int64[B,S] ids) => (float[B,S,32] y, float16[B,S,S] h, float[B] s) {
          e = Gather(table, ids)
          count = Shape<start=1, end=2>(x)
          length = Squeeze(count)
          steps = Range(zero, length, one)
          position = Gather(table, steps)
          a0 = Add(x, e)  a1 = Add(a0, position)
          mean = ReduceMean(a1, last)  centred = Sub(a1, mean)
          squared = Pow(centred, two)  variance = ReduceMean(squared, last)
          padded = Add(variance, tiny)  deviation = Sqrt(padded)  n0 = Div(centred, deviation)
          n1 = Mul(n0, gain)  n = Add(n1, bias)
          m0 = MatMul(n, w)  m1 = Add(m0, bias)
          g0 = Div(m1, root2)  g1 = Erf(g0)  g2 = Add(g1, unit)  g3 = Mul(m1, g2)
          g4 = Mul(g3, half)
          t = Transpose<perm=[0,2,1]>(g4)
          scores0 = MatMul(n, t)  scores1 = Div(scores0, eight)
          blank = Equal(ids, zero)  blank3 = Unsqueeze(blank, second)
          size = Shape(scores1)  floor = ConstantOfShape(size)  mask = Expand(blank3, size)
          scores = Where(mask, floor, scores1)
          p = Softmax(scores)  o0 = MatMul(p, n)  o1 = MatMul(o0, w)  o2 = Add(o1, bias)
          o3 = Add(o2, n)  o4 = LayerNormalization(o3, gain, bias)
          o6 = com.microsoft.SkipLayerNormalization(o4, n, gain, bias)
          gate = Sigmoid(o6)  o5 = Mul(o6, gate)
          u0, u1, u2 = Split<axis=2>(o5, thirds)
          v0 = Relu(u0)  bounded = Clip(u1, tiny, two)  v1 = Tanh(bounded)  v2 = Gelu(u2)
          c = Concat<axis=2>(v2, v0, v1)
          rows = Reshape(c, flat)  whole = Shape(x)  back = Reshape(rows, whole)
          reversed = Slice(back, last, far, last, last)  negated = Neg(reversed)
          raised = Max(negated, bias)  y = Identity(raised)
          n16 = Cast<to=10>(n)  t16 = Cast<to=10>(t)  h = MatMul(n16, t16)
          s = ReduceSum<keepdims=0>(squared, inner)
        }""",
        table=normal(512, 32),
        w=normal(32, 32, scale=0.2),
        gain=normal(32),
        bias=normal(32),
        **{
            name: np.float32(value)
            for name, value in dict(
                two=2, tiny=1e-5, root2=2**0.5, unit=1, half=0.5, eight=8
            ).items()
        },
        **dict(zero=0, one=1, last=[-1], second=[1], far=[-100], inner=[1, 2]),
        **dict(thirds=[5, 11, 16], flat=[-1, 32]),
    )


def every_type():
    types = [
        "float",
        "double",
        "float16",
        "bfloat16",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "bool",
    ]
    inputs = ",".join(f"{kind}[N] x_{kind}" for kind in types)
    outputs = ",".join(f"{kind}[M] y_{kind}" for kind in types)
    nodes = " ".join(f"y_{kind} = Concat<axis=0>(x_{kind}, x_{kind})" for kind in types)
    return model(f"g ({inputs}) => ({outputs}) {{ {nodes} }}")


def branch(name, operator):
    return f"{name} () => (float[N,8] {name}_y) {{ {name}_y = {operator}(x, one) }}"


IF = f"y = If<then_branch={branch('a', 'Add')}, else_branch={branch('b', 'Sub')}>(flag)"
ONE, TWO = np.float32(1), np.float32(2)
AFFINE = "g (float[N,L] x) => (float[N,L] y) { t = Mul(x, two) y = Add(t, one) }"


def models():
    return {
        "affine": model(AFFINE, one=ONE, two=TWO),
        "add": model("g (float[1,L] a, float[1,L] b) => (float[1,L] y) { y = Add(a, b) }"),
        "two_outputs": model(
            "g (float[N,8] x) => (float[N,8] negated, float[N,8] doubled)"
            "{ negated = Neg(x) doubled = Add(x, x) }"
        ),
        "scalars": model(
            "g (float[N] x, float k) => (float[N] y, float total)"
            "{ y = Mul(x, k) total = ReduceSum<keepdims=0>(y) }"
        ),
        "append": model(
            "g (float[B,2,P,4] past, float[B,2,1,4] new) => (float[B,2,T,4] present)"
            "{ present = Concat<axis=2>(past, new) }"
        ),
        "every_type": every_type(),
        "narrow_types": model(
            "g (float8e4m3fn[N] eight, int4[N] four) => (float[N] a, float[N] b, int4[N] again)"
            "{ a = DequantizeLinear(eight, one) b = DequantizeLinear(four, one)"
            "  again = QuantizeLinear<output_dtype=22>(b, one) }",
            one=ONE,
        ),
        "reverse": model(
            "g (float[N] x) => (float[N] y) { y = Slice(x, last, far, first, last) }",
            **dict(last=[-1], far=[-(10**9)], first=[0]),
        ),
        "passthrough": model(
            "g (float[N] x, float[N] unused) => (float[N] x, float[N] y, float[2] fixed)"
            "{ y = Identity(x) }",
            fixed=np.float32([3, 4]),
        ),
        "overridable": model(
            "g (float[N] x, float[1] gain) => (float[N] y) { y = Mul(x, gain) }",
            gain=np.float32([3]),
        ),
        "loose_names": model('g (float[?,3,"q","q"] x) => (float[?,3,"q","q"] y) { y = Neg(x) }'),
        "wrong_output_shape": model(
            "g (float[N] x) => (float[5] y) { y = Concat<axis=0>(x, x) }",
        ),
        "nonzero": model("g (float[16] x) => (int64[1,K] y) { [finder] y = NonZero(x) }"),
        "inner_nonzero": model(
            "g (float[16] x) => (float y)"
            "{ [finder] i = NonZero(x) f = Cast<to=1>(i) y = ReduceSum<keepdims=0>(f) }"
        ),
        "if": model(f"g (float[N,8] x, bool flag) => (float[N,8] y) {{ [chooser] {IF} }}", one=ONE),
        "if_in_function": model(
            "g (float[N,8] x, bool flag) => (float[N,8] y) { y = test.Choose(x, flag, one) }"
            f'<domain: "test", opset_import: ["": 21]> Choose (x, flag, one) => (y) {{ {IF} }}',
            one=ONE,
        ),
        "loop": model(
            """g (float[N,8] x, int64 trips) => (float[N,8] y) {
              y = Loop<body = b (int64 i, bool go, float[N,8] v) => (bool again, float[N,8] w) {
                again = Identity(go)  w = Add(v, one) }>(trips, yes, x) }""",
            one=ONE,
            yes=True,
        ),
        "scan": model(
            """g (float[8] start, float[T,8] x) => (float[8] total) {
              total = Scan<num_scan_inputs = 1, body = b (float[8] s, float[8] v) => (float[8] t) {
                t = Add(s, v) }>(start, x) }"""
        ),
        "one_token": model(
            "g (float[N,1,4,6] x) => (float[N,4,1,6] y)"
            "{ heads = Transpose<perm=[0,2,1,3]>(x) y = Softmax(heads) }"
        ),
        "noisy_conv": model(
            """g (float[N,16,H,W] x) => (float[N,16,H,W] y) {
              noise = RandomNormalLike(x)  noisy = Add(x, noise)
              y = Conv<pads=[1,1,1,1]>(noisy, w) }""",
            w=np.full((16, 16, 3, 3), 0.1, np.float32),
        ),
        "random": model("g (float[N] x) => (float[N] y) { y = RandomUniformLike(x) }"),
        "shape_arithmetic": model(
            "g (float[N,4,2] x) => (float[N,8] y, float[N,8] z) { s = Shape(x) n = Gather(s, first)"
            " m = Mul(n, first1) target = Concat<axis=0>(m, rest) r = Reshape(x, target) y = Neg(r)"
            " f = Cast<to=1>(m) z = Mul(r, f) }",
            **dict(first=[0], first1=[1], rest=[-1]),
        ),
        "host_node": model(
            "g (float[N,8] x) => (float[N,8] y) { a = MatMul(x, w)"
            ' [scaler] b = ai.onnx.ml.Normalizer<norm="L2">(a) y = MatMul(b, w) }',
            w=normal(8, 8),
        ),
        "reshape": model(
            "g (float[12] x, int64[2] shape) => (float[A,B] y) { n = Neg(x) y = Reshape(n, shape) }"
        ),
        "computed_reshape": model(
            "g (float[12] x, float[2] sizes) => (float[A,B] y)"
            "{ a = Abs(sizes) s = Cast<to=7>(a) y = Reshape(x, s) }"
        ),
        "expand": model(
            "g (float[1] x, int64[1] shape) => (float y)"
            "{ e = Expand(x, shape) y = ReduceMax<keepdims=0>(e) }"
        ),
        "gather_nd": model(
            "g (float[4,8] x, int64[N,2] at) => (float[N] y) { y = GatherND(x, at) }"
        ),
        "matmul": model("g (float[N,N] a, float[N,N] b) => (float[N,N] y) { y = MatMul(a, b) }"),
        "strings": model(
            "g (string[N] text, float[N] x) => (string[N] same, float[N] y)"
            "{ same = Identity(text) y = Neg(x) }"
        ),
        "sequences": model(
            "g (seq(float[?]) items, float[N] x) => (seq(float[?]) more, int64 count)"
            "{ more = SequenceInsert(items, x) count = SequenceLength(more) }"
        ),
        "zipmap": model(
            "g (float[N,2] x) => (float[N,2] y, seq(map(string, float)) labelled) { y = Softmax(x)"
            ' labelled = ai.onnx.ml.ZipMap<classlabels_strings=["cat", "dog"]>(y) }'
        ),
        "map_input": model(
            "g (map(string, float) counts) => (float[1,3] y)"
            '{ y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b", "c"]>(counts) }'
        ),
        "optional": model(
            "g (optional(float[N]) maybe) => (bool present, optional(float[N]) same)"
            "{ present = OptionalHasElement(maybe) same = Identity(maybe) }"
        ),
        "custom": model("g (float[N] x) => (float[N] y) { t = Neg(x) y = test.Triple(t) }"),
        "convolutions": convolutions(),
        "ragged": ragged(20),
        "ragged_40": ragged(40),
        "stateless": stateless(),
    }


def batching_models():
    return {
        "dense": model(
            "g (float[N,8] x) => (float[N,8] y) { m = MatMul(x, w) y = Tanh(m) }", w=normal(8, 8)
        ),
        "lookup": model(
            "g (int64[N] ids) => (float[N,8] y) { y = Gather(table, ids) }", table=normal(50, 8)
        ),
        "scaled": model(
            "g (float[N,8] x, float k) => (float[N,8] y, float twice)"
            "{ y = Mul(x, k) twice = Add(k, k) }"
        ),
        "second_axis": model(
            "g (float[2,batch,4] s, float[batch,4] x) => (float[2,batch,4] t, float[batch,4] y)"
            "{ t = Add(s, x) y = ReduceSum<keepdims=0>(t, first) }",
            first=[0],
        ),
        "fixed_4": model(
            "g (float[4,2,4] x) => (float[4,8] y) { r = Reshape(x, flat) y = MatMul(r, w) }",
            flat=[4, 8],
            w=normal(8, 8),
        ),
        "fixed_1": model("g (float[1,8] x) => (float[1,8] y) { y = Softmax<axis=1>(x) }"),
        "softmax_over_rows": model(
            "g (float[N,8] x) => (float[N,8] y) { [mixer] y = Softmax<axis=0>(x) }"
        ),
        # Each token sees the masked sum of all, so padding is exact only because of the mask.
        "masked": model(
            """g (float[B,T,4] x, float[B,T] mask) => (float[B,T,4] y, float[B,1,4] total) {
              m = Unsqueeze(mask, last)  kept = Mul(x, m)  total = ReduceSum(kept, second)
              y = Add(x, total) }""",
            last=[2],
            second=[1],
        ),
        "row_max": model(
            "g (float[B,T] x) => (float[B,1] y) { y = ReduceMax(x, second) }", second=[1]
        ),
    }


def pipeline_models():
    def step(inputs, outputs, nodes, **weights):
        def ports(names):
            return ", ".join(f"float[N,8] {name}" for name in names.split())

        return model(f"g ({ports(inputs)}) => ({ports(outputs)}) {{ {nodes} }}", **weights)

    return {
        "plus_one": step("x", "a", "a = Add(x, one)", one=ONE),
        "times_two": step("a", "b", "b = Mul(a, two)", two=TWO),
        "minus_three": step("b", "y", "y = Sub(b, three)", three=np.float32(3)),
        "join": step("a b x", "y", "t = Mul(a, b) y = Sub(t, x)"),
        "y_to_x": step("y", "x", "x = Sin(y)"),
        "spread": model(
            "g (float[1] x) => (float[2048,2048] big) { big = Expand(x, size) }", size=[2048, 2048]
        ),
        "shrink": model(
            "g (float[H,W] big) => (float y) { y = ReduceMax<keepdims=0>(big) }",
        ),
        "size_of": model(
            "g (float[2] sizes) => (int64[2] shape) { shape = Cast<to=7>(sizes) }",
        ),
    }


def state_models():
    return {
        "accumulate": model(
            "g (float[N,8] x, float[N,8] s) => (float[N,8] y, float[N,8] s_out)"
            "{ s_out = Add(s, x) y = Neg(s_out) }"
        ),
        "only_state": model(
            "g (float[N,8] x, float[N,8] s) => (float[N,8] s_out) { s_out = Add(s, x) }"
        ),
        # Written in place, the reversal would read what it has just overwritten.
        "reversing": model(
            "g (float[N,8] x, float[N,8] s) => (float[N,8] s_out)"
            "{ r = Slice(s, last, far, second, last) s_out = Add(r, x) }",
            **dict(last=[-1], far=[-100], second=[1]),
        ),
        "widening": model(
            "g (float[1,4,8,8] x, float[A,B,C,D] s) => (float[1,4,8,8] s_out) { s_out = Add(s, x) }"
        ),
        "with_context": model(
            "g (float[N,8] x, float[N,8] context, float[N,8] s) => (float[N,8] y, float[N,8] s_out)"
            "{ s_out = Add(s, x) y = Mul(s_out, context) }"
        ),
        "cache": model(
            "g (float[B,T] x, float[B,P] past) => (float[B,All] present)"
            "{ present = Concat<axis=1>(past, x) }"
        ),
        "attending": model(
            """g (float[B,2,1,4] x, float[B,All] mask, float[B,2,P,4] past)
              => (float[B,2,1,4] y, float[B,2,All,4] present) {
              added = Tanh(x)  present = Concat<axis=2>(past, added)
              keys = Transpose<perm=[0,1,3,2]>(present)  products = MatMul(x, keys)
              bias = Unsqueeze(mask, middle)  scores = Add(products, bias)
              weights = Softmax(scores)  y = MatMul(weights, present) }""",
            middle=[1, 2],
        ),
        "merged_decoder": model(
            """g (float[B,1] x, float[B,E] encoded, float[B,P] past_own, float[B,K] past_cross,
                bool[1] use_cache_branch)
              => (float[B,1] y, float[B,All] present_own, float[B,K] present_cross) {
              y, present_own, present_cross = If(use_cache_branch) <
                then_branch = later () => (float[B,1] y1, float[B,All] own1, float[?,?] cross1) {
                  own1 = Concat<axis=1>(past_own, x)  cross1 = Identity(placeholder)
                  all1 = Concat<axis=1>(own1, past_cross)  y1 = ReduceMean(all1, second) },
                else_branch = first () => (float[B,1] y0, float[B,All] own0, float[?,?] cross0) {
                  own0 = Identity(x)  cross0 = Neg(encoded)
                  all0 = Concat<axis=1>(own0, cross0)  y0 = ReduceMean(all0, second) }> }""",
            second=[1],
            placeholder=np.zeros((0, 1), np.float32),
        ),
        "masked_cache": model(
            """g (float[B,T] x, float[B,All] mask, float[B,P] past, float[B,1] s)
              => (float[B,1] y, float[B,All] present, float[B,1] s_out, float[2] fixed) {
              present = Concat<axis=1>(past, x)  kept = Mul(present, mask)
              y = ReduceMean(kept, second)  s_out = Add(s, y)
              fixed = Identity(two) }""",
            second=[1],
            two=np.float32([1, 2]),
        ),
        "narrow_step": model(
            "g (int4[N,3] x, float[N,3] s) => (float[N,3] s_out)"
            "{ wide = DequantizeLinear(x, one) s_out = Add(s, wide) }",
            one=ONE,
        ),
        "looked_up": model(
            "g (int64[N] ids, float[N,8] s) => (float[N,8] s_out)"
            "{ e = Gather(table, ids) s_out = Add(s, e) }",
            table=normal(50, 8),
        ),
    }


def speech():
    """As in text to speech: durations decide the output's length, and noise comes in between."""

    def blocks(x, y):
        names = [x, *(f"{y}{i}" for i in range(5)), y]
        return "".join(
            f"{b}c = Conv<pads=[1,1]>({a}, w)  {b}s = Sin({b}c)  {b}m = Mul({b}s, half)"
            f" {b} = Add({b}m, {a}) "
            for a, b in pairwise(names)
        )

    return model(
        f"""g (float[1,12,T] x, float[1] loudness, int64[1] pace)
          => (float[1,12,F] wave, float[1,12,F] noise, float[1,12,T] text) {{
          {blocks("x", "text")}
          positive = Greater(text, half)  found = NonZero(positive)  places = Transpose(found)
          picked = GatherND(text, places)  roots = Sqrt(picked)
          soft = ScatterND(text, places, roots)
          mean = ReduceMean<keepdims=0>(soft, leading)  share = Sigmoid(mean)
          count = Cast<to=1>(pace)  stretched = Mul(share, count)
          [rounder] frames = Ceil(stretched)
          whole = Cast<to=7>(frames)  ends = CumSum(whole, zero)  total = Gather(ends, last)
          steps = Range(zero, total, one)  column = Unsqueeze(ends, second)
          before = Less(steps, column)  weights = Cast<to=1>(before)  spread = MatMul(text, weights)
          noise = RandomNormalLike(spread)  scaled = Mul(noise, loudness)  z = Add(spread, scaled)
          {blocks("z", "wave")} }}""",
        w=normal(12, 12, 3, scale=0.1),
        half=np.float32(0.5),
        leading=[0, 1],
        second=[1],
        zero=0,
        one=1,
        last=-1,
    )


def compiler_models():
    def layer(x, y):
        """Several of ONNX Runtime's kernels, so that compiled ones are clearly faster."""
        return f"""{y}0 = MatMul({x}, w)  {y}1 = Add({y}0, b)  {y}2 = Sin({y}1)
          {y}3 = Mul({y}2, {x})  {y}4 = Cos({y}3)  {y} = Sub({y}4, {y}2) """

    def weights(width=8):
        return dict(w=normal(width, width, scale=width**-0.5), b=normal(width))

    both = layer("x", "h") + layer("h", "y")
    return {
        "layers": model(f"g (float[N,8] x) => (float[N,8] y) {{ {both} }}", **weights()),
        # A last bit of `k` moves the answer by a few percent. TF32's last bit changes it wholly.
        "amplifying": model(
            "g (float[N,8] x) => (float[N,8] y) { a = Mul(x, k) b = Add(a, k) y = Sin(b) }",
            k=np.arange(8, dtype=np.float32) * 1000 + 200_000.5,
        ),
        "speech": speech(),
        "masked_update": model(
            f"""g (float[N,8] x) => (float[N,8] y) {{ {layer("x", "h")}
              mask = Less(h, x)  found = NonZero(mask)  places = Transpose(found)
              picked = GatherND(x, places)  bent = Tanh(picked)
              y = ScatterND(h, places, bent) }}""",
            **weights(),
        ),
        "normalised_over_time": model(
            """g (float[1,4,T] x) => (float[1,4,T] y) { mean = ReduceMean(x, last)
              centred = Sub(x, mean)  square = Mul(centred, centred)
              variance = ReduceMean(square, last)  deviation = Sqrt(variance)
              y = Div(centred, deviation) }""",
            last=[-1],
        ),
        "masked_mean": model(
            """g (float[N,8] x) => (float[N,8] y) { found = NonZero(x)  places = Transpose(found)
              picked = GatherND(x, places)  mean = ReduceMean(picked)  centred = Sub(picked, mean)
              y = ScatterND(x, places, centred) }"""
        ),
        "branch_on_length": model(
            """g (float[1,L] x) => (float[1,L] y) { length = Size(x)  long = Greater(length, most)
              y = If(long) <then_branch = a () => (float[1,L] ya) { ya = Neg(x) },
                            else_branch = b () => (float[1,L] yb) { yb = Tanh(x) }> }""",
            most=np.int64(20),
        ),
        "sum_of_all": model("g (float[1,L] x) => (float y) { y = ReduceSum<keepdims=0>(x) }"),
        "gathered_elements": model(
            "g (float[M,4] x, int64[N,4] i) => (float[N,4] y) { y = GatherElements<axis=1>(x, i) }"
        ),
        "tiled": model("g (float[N,L] x) => (float[N,M] y) { y = Tile(x, twice) }", twice=[1, 2]),
        "wide_layer": model(
            f"g (float[N,256] x) => (float[N,256] y) {{ {layer('x', 'y')} }}", **weights(256)
        ),
        "recurrent_layer": model(
            "g (float[N,8] x, float[N,8] s) => (float[N,8] y, float[N,8] s_out)"
            f"{{ t = Add(x, s) {layer('t', 's_out')} y = Mul(s_out, x) }}",
            **weights(),
        ),
        "scaled_layer": model(
            "g (float[N,8] x, int64[2] shape, float[8] gain) => (float[N,8] h, float[A,B] y)"
            f"{{ {layer('x', 'h')} k = Mul(h, gain) y = Reshape(k, shape) }}",
            **weights(),
            gain=normal(8),
        ),
        "picture": model(
            "g (float[N,3,H,W] x) => (float[N,8,1,1] y)"
            "{ c = Conv<pads=[1,1,1,1]>(x, w, b) r = Sin(c) y = GlobalAveragePool(r) }",
            **dict(w=normal(8, 3, 3, 3, scale=0.1), b=normal(8)),
        ),
        # CumSum and ReverseSequence are not compiled, and the latter has no rule for its shape.
        "partly_compiled": model(
            f"""g (float[N,8] x, int64 host_axis, int64[2] shape, int64[N] lengths, float[8] gain)
              => (float[N,8] sums, float[N,8] h, float[A,B] y, float[N,8] z, float[?,?] turned) {{
              [before] sums = CumSum(x, host_axis)  {layer("sums", "h")}
              [between] more = CumSum(h, one)  {layer("more", "k")}
              scaled = Mul(k, gain)  y = Reshape(scaled, shape)
              [after] z = CumSum(k, one)
              [shapeless] r = ReverseSequence<batch_axis=0, time_axis=1>(k, lengths)
              [reader] turned = Neg(r) }}""",
            **weights(),
            gain=normal(8),
            one=1,
        ),
    }


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    every = models() | batching_models() | pipeline_models() | state_models() | compiler_models()
    for name, made in every.items():
        onnx.save(made, folder / f"{name}.onnx")

    text = "g (float[N,64] x) => (float[N,64] y) { m = MatMul(x, w) y = Sin(m) }"
    for name in ("embedded", "embedded_v2"):
        onnx.save(model(text, w=normal(64, 64, scale=0.1)), folder / f"{name}.onnx")
    (folder / "external.data").unlink(missing_ok=True)
    onnx.save(
        model(text, w=normal(64, 64, scale=0.1)),
        folder / "external.onnx",
        save_as_external_data=True,
        location="external.data",
    )

    adapter = onnxruntime.AdapterFormat()  # For "overridable".
    adapter.set_parameters({"gain": onnxruntime.OrtValue.ortvalue_from_numpy(np.float32([7]))})
    adapter.export_adapter(str(folder / "gain_of_seven.onnx_adapter"))

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / "affine.ort")
    onnxruntime.InferenceSession(folder / "affine.onnx", options, ["CPUExecutionProvider"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
