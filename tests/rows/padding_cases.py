"""Graphs for the padding analysis, in the text of `generate.build`. Each is padded along T."""

from dataclasses import dataclass, field

FEATURES = "float[N,T,4] x"
TOKENS = "int64[N,T] ids, int64[N,T] mask"
MASKED_FEATURES = "float[N,T,4] x, int64[N,T] mask"
LOWEST = "{-3.4028234e38}fs"
MINUS_INFINITY = "ninf = Constant<value_float=-inf>()"
LENGTH = "n = Shape<start=1, end=2>(h) len = Squeeze(n)"
KEYS = "keys = Unsqueeze(mask, {1}) m = Cast<to=1>(keys)"
POSITIONS = (
    f"{LENGTH} j = Range({{0}}s, len, {{1}}s) i = Unsqueeze(j, {{1}}) nn = Concat<axis=0>(n, n)"
)
MEAN = (
    "w0 = Unsqueeze(mask, {2}) hs = Shape(y0) w1 = Expand(w0, hs) w = Cast<to=1>(w1)"
    " kept = Mul(y0, w) sum = ReduceSum(kept, {1}) count = ReduceSum(w, {1})"
    " some = Clip(count, {1e-9}fs) y = Div(sum, some)"
)


@dataclass
class Case:
    body: str
    inputs: str = FEATURES
    fills: dict = field(default_factory=dict)
    opset: int = 21
    takes_holes: bool = True  # Whether calls are padded whose own mask hides some positions.

    @property
    def text(self):
        return f"{self.opset}({self.inputs}) => (float[] y) {{ {self.body} }}"


def attention(masking, inputs=TOKENS, end="y = Identity(y0)", between="", **more):
    """Two layers. `masking` makes `biased` from `scores`, and runs once in each."""
    body = "h = Gather(W{20,4}, ids)" if " ids" in inputs else "h = Identity(x)"
    prelude, _, each = masking.rpartition(";")
    body += f" {prelude}"
    for layer, (source, result) in enumerate([("h", "h1"), ("h2", "y0")]):
        text = (
            f"q_ = MatMul({source}, W{{4,4}}) k_ = MatMul({source}, W{{4,4}})"
            " t_ = Transpose<perm=[0,2,1]>(k_) scores_ = MatMul(q_, t_)"
            f" {each} p_ = Softmax(biased_) v_ = MatMul(p_, {source})"
            f" {result} = Add(v_, {source})"
        )
        for name in ("q", "k", "t", "scores", "biased", "p", "v"):
            text = text.replace(f"{name}_", f"{name}{layer}x")
        body += f" {text}"
        if layer == 0:
            body += f" {between or 'h2 = LayerNormalization(h1, W{4}, W{4})'}"
    return Case(f"{body} {end}", inputs, **more)


def added(prelude, **more):
    return attention(f"{prelude}; biased_ = Add(scores_, bias)", **more)


def scaled(by, **more):
    return added(f"{KEYS} hidden = Sub({{1}}fs, m) bias = Mul(hidden, {by})", **more)


def pairwise(hidden_by):
    """The mask hides every key from a query that is padded, or that the call itself hides."""
    return added(
        f"{KEYS} {MINUS_INFINITY} mt = Transpose<perm=[0,2,1]>(m) both = Mul(m, mt)"
        f" on = Cast<to=9>(both) bias = Where(on, {{0}}fs, {hidden_by})",
        takes_holes=False,
    )


def causal(visible, **more):
    return attention(
        f"{POSITIONS} {MINUS_INFINITY} {visible}; biased_ = Where(on, scores_, ninf)", **more
    )


def masked_sum(make_h):
    return Case(
        f"{make_h} w0 = Unsqueeze(mask, {{2}}) w = Cast<to=1>(w0) kept = Mul(h, w)"
        " y = ReduceSum(kept, {1})",
        MASKED_FEATURES,
    )


def with_positions(entries, lookup):
    return Case(f"h = Identity(x) {POSITIONS} {lookup % entries} y = Add(x, p)")


SLICED = "p = Slice(W{%d,4}, {0}, n, {0})"
GATHERED = "at = Add(j, {2}s) p = Gather(W{%d,4}, at)"
MASK_32 = "h = Gather(W{20,4}, ids) m = Cast<to=6>(mask)"

EXACT = {
    "each_position_alone": Case("a = MatMul(x, W{4,3}) b = Log(a) y = Softmax(b)"),
    "merged_with_the_batch": Case(
        "s = Shape(x) a = Reshape(x, {-1,4}) b = Gemm(a, W{4,4}, W{4}) y = Reshape(b, s)"
    ),
    "pairs": Case("t = Transpose<perm=[0,2,1]>(x) y = MatMul(x, t)"),
    "sum_of_zeros": Case("a = MatMul(x, W{4,3}) y = ReduceSum(a, {1})"),
    "maximum_of_a_low_fill": Case("y = ReduceMax(x, {1})", fills={"x": float("-inf")}),
    "first_position": Case("y = Gather<axis=1>(x, {0}s)"),
    "first_position_by_slice": Case("y = Slice(x, {0}, {1}, {1})"),
    "running_sum": Case("a = Exp(x) y = CumSum(a, {1}s)"),
    "causal_convolution": Case(
        "t = Transpose<perm=[0,2,1]>(x) a = Conv<pads=[2,0]>(t, W{4,4,3}, W{4})"
        " y = Conv<pads=[1,0]>(a, W{4,4,2})"
    ),
    "convolution_of_zeros": Case(
        "t = Transpose<perm=[0,2,1]>(x) y = Conv<pads=[1,1]>(t, W{4,4,3})"
    ),
    "forward_recurrence": Case(
        "t = Transpose<perm=[1,0,2]>(x) y = GRU<hidden_size=2>(t, W{1,6,4}, W{1,6,2})"
    ),
    "sliced_table": with_positions(16, SLICED),
    "gathered_table": with_positions(18, GATHERED),
    "mask_of_10000": scaled("{-10000}fs"),
    "mask_of_the_lowest_float": scaled(LOWEST),
    "mask_over_features": scaled("{-1e9}fs", inputs=MASKED_FEATURES),
    "mask_over_small_features": scaled("{-10000}fs", inputs=MASKED_FEATURES),
    "mask_by_where": attention(
        f"{KEYS} {MINUS_INFINITY} on = Cast<to=9>(m); biased_ = Where(on, scores_, ninf)"
    ),
    "mask_of_pairs": pairwise(LOWEST),
    "mask_from_the_ids": attention(
        "keys = Unsqueeze(ids, {1}) off = Equal(keys, {0}s);"
        " biased_ = Where(off, {-1e4}fs, scores_)",
        inputs="int64[N,T] ids",
    ),
    "mask_that_is_true_where_hidden": attention(
        f"off = Unsqueeze(hide, {{1}}); biased_ = Where(off, {LOWEST}, scores_)",
        inputs="int64[N,T] ids, bool[N,T] hide",
        fills={"hide": 1},
    ),
    "mask_that_is_added": added(
        "bias = Unsqueeze(added_mask, {1})",
        inputs="int64[N,T] ids, float[N,T] added_mask",
        fills={"added_mask": -1e9},
    ),
    "masked_mean": scaled(LOWEST, end=MEAN),
    "masked_sum_of_roots": masked_sum("a = Abs(x) b = Add(a, {1}fs) h = Sqrt(b)"),
    "causal_by_comparison": causal("on = LessOrEqual(j, i)", inputs=FEATURES),
    "causal_by_the_next_position": causal("next = Add(i, {1}s) on = Less(j, next)"),
    "causal_by_triangle": added(
        f"{POSITIONS} all = Expand({LOWEST}, nn) bias = Trilu(all, {{1}}s)", inputs="int64[N,T] ids"
    ),
    "causal_and_masked": causal(
        f"{KEYS} a = Cast<to=9>(m) b = GreaterOrEqual(i, j) on = And(a, b)"
    ),
    "fused": Case(
        f"{MASK_32} y = com.microsoft.Attention<num_heads=2>(h, W{{4,12}}, W{{12}}, m)", TOKENS
    ),
    "fused_heads": Case(
        f"{MASK_32} y = com.microsoft.MultiHeadAttention<num_heads=2>(h, h, h, , m)", TOKENS
    ),
    "fused_causal": Case(
        "y = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(x, x, x)", opset=23
    ),
}

# Each with words of its refusal. Padding changes the answer of every one.
INEXACT = {
    "mean": ("ReduceMean", Case("y = ReduceMean(x, {1})")),
    "mean_of_embeddings": (
        "ReduceMean",
        Case("h = Gather(W{20,4}, ids) y = ReduceMean(h, {1})", "int64[N,T] ids", {"ids": 1}),
    ),
    "sum_after_a_bias": ("ReduceSum", Case("a = Add(x, W{4}) y = ReduceSum(a, {1})")),
    "maximum": ("ReduceMax", Case("y = ReduceMax(x, {1})")),
    "prefix": ("Slice", Case("y = Slice(x, {0}, {12}, {1})")),
    "last_position": ("Gather", Case("y = Gather<axis=1>(x, {-1}s)")),
    "reversed": ("Slice", Case("y = Slice(x, {-1}, {-99}, {1}, {-1})")),
    "twice_as_long": ("Concat", Case("y = Concat<axis=1>(x, x)")),
    "flattened": ("cannot be trimmed", Case("y = Flatten(x)")),
    "length_as_a_factor": (
        "computes with the length",
        Case(f"h = Identity(x) {LENGTH} f = Cast<to=1>(len) y = Div(x, f)"),
    ),
    "length_as_an_output": (
        "depends on the padded length",
        Case(f"h = Identity(x) {LENGTH} y = Cast<to=1>(len)"),
    ),
    "positions_from_the_end": (
        "Sub",
        Case(f"h = Identity(x) {POSITIONS} back = Sub(len, j) y = Cast<to=1>(back)"),
    ),
    "backward_sum": ("CumSum", Case("a = Exp(x) y = CumSum<reverse=1>(a, {1}s)")),
    "second_convolution": (
        'Conv node that gives "y"',
        Case(
            "t = Transpose<perm=[0,2,1]>(x) a = Conv<pads=[1,1]>(t, W{4,4,3})"
            " y = Conv<pads=[1,1]>(a, W{4,4,3})"
        ),
    ),
    "last_state": (
        "GRU",
        Case("t = Transpose<perm=[1,0,2]>(x) a, y = GRU<hidden_size=2>(t, W{1,6,4}, W{1,6,2})"),
    ),
    "no_mask": ("Softmax", attention("; biased_ = Identity(scores_)")),
    "weak_mask": ("Softmax", scaled("{-2}fs")),
    "mask_on_the_queries": (
        "Softmax",
        added(
            f"{KEYS} t = Transpose<perm=[0,2,1]>(m) off = Sub({{1}}fs, t)"
            " bias = Mul(off, {-1e4}fs)"
        ),
    ),
    "mask_filled_with_ones": ("Softmax", scaled(LOWEST, fills={"mask": 1})),
    "mask_that_makes_nan": ("Softmax node that gives .p1x", pairwise("ninf")),
    "looks_ahead": ("Softmax", causal("next = Add(i, {1}s) on = LessOrEqual(j, next)")),
    "looks_forwards_only": ("Softmax", causal("on = GreaterOrEqual(j, i)")),
    "zero_times_infinity": ("infinite or NaN", masked_sum("h = Reciprocal(x)")),
    "zero_times_nan": (
        "infinite or NaN",
        masked_sum("h = LayerNormalization<epsilon=0.0>(x, W{4})"),
    ),
    "fused_without_a_mask": (
        "Attention",
        Case("y = Attention<q_num_heads=2, kv_num_heads=2>(x, x, x)", opset=23),
    ),
    "sliced_table": ("table of 15 positions", with_positions(15, SLICED)),
    "gathered_table": ("table of 17 positions", with_positions(17, GATHERED)),
    "fill_outside_the_table": (
        "outside its table",
        Case("y = Gather(W{20,4}, ids)", "int64[N,T] ids", {"ids": 20}),
    ),
}
