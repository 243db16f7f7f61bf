"""Small models, in the notation of `generate.build`."""


def graph(body, inputs="float[N,4] x", outputs="float[] y"):
    return f"({inputs}) => ({outputs}) {{ {body} }}"


def branches(condition, then, otherwise):
    return (
        f"y = If<then_branch = a () => (float[] p) {{ p = {then} }},"
        f" else_branch = b () => (float[] q) {{ q = {otherwise} }}>({condition})"
    )


def softmax_function(axis):
    return (
        graph(f"y = local.Normalize<along={axis}>(x)")
        + '<domain: "local", opset_import: ["": 21]> Normalize<along> (a) => (b)'
        " { e = Tanh(a) b = Softmax<axis: int = @along>(e) }"
    )


def indexed_mask(lookup, rows="Range({0}s, b, {1}s)", stride="width"):
    """As an exported decoder reads mask[row, key], for as many keys as `past` and `x` have."""
    return graph(
        "s = Shape(x) b = Gather(s, {0}s) new = Gather(s, {1}s) p = Shape(past)"
        " old = Gather(p, {1}s) total = Add(old, new) m = Shape(mask) width = Gather(m, {1}s)"
        f" r = {rows} row = Unsqueeze(r, {{1}}) key = Range({{0}}s, total, {{1}}s)"
        f" start = Mul(row, {stride}) flat = Add(key, start) both = Shape(flat)"
        " er = Expand(row, both) ek = Expand(key, both) ur = Unsqueeze(er, {-1})"
        f" uk = Unsqueeze(ek, {{-1}}) list = Reshape(mask, {{-1}}) {lookup}",
        "float[N,T] x, float[N,P] past, float[N,L] mask",
    )


PAIRS = "i = Concat<axis=-1>(ur, uk)"
ROWS = "n = Shape<end=1>(x)"
IMAGE = "float[N,2,8,8] x"
TOKENS = "float[N,T,4] x"
BYTES = "one = Cast<to=2>({1}s) q = QuantizeLinear(x, {0.01}fs, one)"
LSTM_WEIGHTS = "W{1,12,4}, W{1,12,3}"

# Each has the layout that `spell` in rows_support.h gives.
ACCEPTED = {
    # Where the axes are.
    "scalar_factor": ("0 - -> 0", graph("y = Mul(x, k)", "float[N,4] x, float k")),
    "list_factor_first": ("- 0 -> 0", graph("y = Mul(x, k)", "float[?] k, float[?,4] x")),
    "weights_as_input": ("0 - -> 0", graph("y = MatMul(x, w)", "float[?,4] x, float[?,?] w")),
    "overridable": ("0 - -> 0", graph("y = Mul(x, w)", "float[N,2] x, float[2] w = {1, 2}")),
    "transposed": ("0 -> 1", graph("y = Transpose(x)")),
    "unnamed_on_axis_1": ("1 -> 1", graph("y = Softmax<axis=0>(x)", "float[?,?] x")),
    "one_name_for_all": ("0 -> 0", graph("y = Conv(x, W{2,3,3,3})", "float[d,3,d,d] x")),
    "names_that_differ": ("0 0 -> 0", graph("y = Add(x, z)", "float[u1,4] x, float[u2,4] z")),
    "inputs_that_never_meet": (
        "0 - -> 0 -",
        graph("y = Neg(x) v = Neg(z)", "float[P,4] x, float[Q,4] z", "float[] y, float[] v"),
    ),
    "state_on_axis_1": (
        "0 1 - -> 0 1",
        graph(
            "h = Gather(state, {0}s) m = ReduceMean(x, {1}) y = Add(h, m)"
            " r = Cast<to=1>(rate) s = Add(state, y) next = Mul(s, r)",
            "float[?,?] x, float[2,?,4] state, int64 rate",
            "float[] y, float[] next",
        ),
    ),
    "constant_output": (
        "0 -> 0 -",
        graph("y = Neg(x) c = Neg(W{3})", outputs="float[] y, float[] c"),
    ),
    "width_output": (
        "0 -> 0 -",
        graph("y = Neg(x) w = Shape<start=1>(x)", TOKENS, "float[] y, int64[] w"),
    ),
    "strings": ("0 -> 0", graph("y = StringConcat(x, x)", "string[N,2] x", "string[] y")),
    "unused_dependence": ("0 -> 0", graph("s = Softmax<axis=0>(x) y = Neg(x)")),
    "nodes_out_of_order": ("0 -> 0", graph("y = Neg(a) a = Tanh(x)")),
    "unknown_operator_on_weights": (
        "0 -> 0 -",
        graph("d = Det(W{2,2}) y = Neg(x)", outputs="float[] y, float[] d"),
    ),
    # Shapes.
    "reshape_with_minus_one": ("0 -> 0", graph("y = Reshape(x, {-1,2,2})")),
    "reshape_with_zero": ("0 -> 0", graph("y = Reshape(x, {0,-1})", TOKENS)),
    "squares_merged_and_split": (
        "0 -> 0",
        graph(
            "f = Reshape(x, {-1,4}) m = MatMul(f, W{4,6}) h = Reshape(m, {-1,64,2,3})"
            " q = Transpose<perm=[0,2,1,3]>(h) k = Transpose<perm=[0,2,3,1]>(h) s = MatMul(q, k)"
            " p = Softmax(s) o = MatMul(p, q) t = Transpose<perm=[0,2,1,3]>(o)"
            " g = Reshape(t, {-1,6}) a = Add(g, m) y = Reshape(a, {-1,384})",
            "float[N,64,4] x",
        ),
    ),
    "time_major_heads": (
        "1 -> 1",
        graph(
            "s = Shape(x) t = Gather(s, {0}) n = Gather(s, {1}) heads = Mul(n, {2})"
            " split = Concat<axis=0>(t, heads, {2}) h = Reshape(x, split)"
            " q = Transpose<perm=[1,0,2]>(h) k = Transpose<perm=[1,2,0]>(h) a = MatMul(q, k)"
            " o = MatMul(a, q) b = Transpose<perm=[1,0,2]>(o) tn = Mul(t, n)"
            " flat = Concat<axis=0>(tn, {4}) f = Reshape(b, flat) m = Gemm(f, W{4,4})"
            " y = Reshape(m, s)",
            "float[T,N,4] x",
        ),
    ),
    "flattened_convolution": (
        "0 -> 0",
        graph(
            "c = Conv<pads=[1,1,1,1], strides=[2,2]>(x, W{3,2,3,3})"
            " p = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(c)"
            " f = Reshape(p, {-1,12}) y = Gemm(f, W{12,2}, W{2})",
            IMAGE,
        ),
    ),
    "positions_then_view": (
        "0 0 -> 0",
        graph(
            "t = Shape<start=1>(x) length = Squeeze(t) r = Range({0}s, length, {1}s)"
            " e = Gather(W{2,4}, x) f = Gather(W{2,4}, kind) p = Gather(W{40,4}, r) a = Add(e, f)"
            " b = Add(a, p) s = Concat<axis=0>({-1}, t, {4}) y = Reshape(b, s)",
            "int64[N,T] x, int64[N,T] kind",
        ),
    ),
    "class_token": (
        "0 -> 0",
        graph(
            f"{ROWS} s = Concat<axis=0>(n, {{-1}}, {{-1}}) rank = Shape(s)"
            " ones = ConstantOfShape<value = int64[1] { 1 }>(rank) minus = Mul(ones, {-1}s)"
            " keep = Equal(s, minus) to = Where(keep, ones, s) c = Expand(W{1,1,4}, to)"
            " j = Concat<axis=1>(c, x) l = LayerNormalization(j, W{4}) y = Gather<axis=1>(l, {0}s)",
            TOKENS,
        ),
    ),
    "zeros_for_each_row": ("0 -> 0", graph("s = Shape(x) z = ConstantOfShape(s) y = Max(x, z)")),
    "tiled_for_each_row": (
        "0 -> 0",
        graph(f"{ROWS} r = Concat<axis=0>(n, {{1}}) t = Tile(W{{1,4}}, r) y = Add(x, t)"),
    ),
    "scaled_by_width": (
        "0 -> 0",
        graph(
            "s = Shape(x) f = Cast<to=1>(s) r = Sqrt(f) w = Gather(r, {1}s) y = Div(x, w)", TOKENS
        ),
    ),
    "detection_head": (
        "0 -> 0",
        graph(
            f"{ROWS} c = Conv(x, W{{6,2,1,1}}) u = Resize(c, , {{1,1,2,2}}f)"
            " s = Concat<axis=0>(n, {6}, {-1}) a = Reshape(c, s) b = Reshape(u, s)"
            " all = Concat<axis=2>(a, b) box, kind = Split<axis=1>(all, {4,2})"
            " corner = Slice(box, {0}, {2}, {1}) p = Sigmoid(kind) y = Concat<axis=1>(corner, p)",
            "float[N,2,H,W] x",
        ),
    ),
    "resized_to_sizes": (
        "0 -> 0",
        graph("n = Shape<end=2>(x) s = Concat<axis=0>(n, {5,5}) y = Resize(x, , , s)", IMAGE),
    ),
    "computed_pads": (
        "0 -> 0",
        graph(
            "z = ConstantOfShape<value = int64[1] { 0 }>({2}) j = Concat<axis=0>({0,3}, z)"
            " r = Reshape(j, {-1,2}) f = Slice(r, {-1}, {-9223372036854775807}, {0}, {-1})"
            ' t = Transpose(f) p = Reshape(t, {-1}) y = Pad<mode="reflect">(x, p)'
        ),
    ),
    "whole_slice": ("0 -> 0", graph("y = Slice(x, {0,1}, {9223372036854775807,3})")),
    # Operators.
    "mean_pooling": (
        "0 0 -> 0",
        graph(
            "u = Unsqueeze(mask, {-1}) s = Shape(x) e = Expand(u, s) m = Cast<to=1>(e)"
            " p = Mul(x, m) a = ReduceSum<keepdims=0>(p, {1}) b = ReduceSum<keepdims=0>(m, {1})"
            " c = Clip(b, {1e-9}fs) v = Div(a, c) l = ReduceL2(v, {1}) y = Div(v, l)",
            f"{TOKENS}, int64[N,T] mask",
        ),
    ),
    "old_softmax": ("0 -> 0", "11" + graph("y = Softmax(x)", TOKENS)),
    "new_softmax_before_rows": ("1 -> 1", graph("y = Softmax<axis=0>(x)", "float[4,N] x")),
    "gemm_transposed": ("1 -> 0", graph("y = Gemm<transA=1>(x, W{4,2})", "float[4,N] x")),
    "rows_as_columns": ("1 -> 1", graph("y = MatMul(W{2,4}, x)", "float[4,N] x")),
    "einsum": ("0 -> 1", graph('y = Einsum<equation="bik,bjk->ibj">(x, x)', TOKENS)),
    "einsum_ellipsis": ("0 -> 0", graph('y = Einsum<equation="...k,kj">(x, W{4,2})', TOKENS)),
    "normalisations": (
        "0 -> 0",
        graph(
            "b = BatchNormalization(x, W{2}, W{2}, W{2}, {1,2}f)"
            " i = InstanceNormalization(b, W{2}, W{2}) y = LpNormalization<axis=1>(i)",
            IMAGE,
        ),
    ),
    "top_k_and_gather": (
        "0 -> 0",
        graph("v, i = TopK(x, {2}) y = GatherElements<axis=1>(x, i)"),
    ),
    "own_mask_by_gather": ("0 0 0 -> 0", indexed_mask("y = Gather(list, flat)")),
    "own_mask_by_gather_nd": ("0 0 0 -> 0", indexed_mask(f"{PAIRS} y = GatherND(mask, i)")),
    "own_mask_by_scatter_nd": (
        "0 0 0 -> 0",
        indexed_mask(f"{PAIRS} v = Cast<to=1>(ek) y = ScatterND(mask, i, v)"),
    ),
    "gather_nd": ("0 -> 0", graph("i = ArgMax<axis=1>(x) y = GatherND<batch_dims=1>(x, i)")),
    "scatter": (
        "0 -> 0",
        graph("v, i = TopK(x, {2}) n = Neg(v) y = ScatterElements<axis=1>(x, i, n)"),
    ),
    "layer_of_state_replaced": (
        "1 -> 1",
        graph(
            "i = Reshape({0}, {1,1}) u = ReduceMax(x, {0}) y = ScatterND(x, i, u)", "float[2,N,4] x"
        ),
    ),
    "one_hot": ("0 -> 1", graph("y = OneHot<axis=0>(x, {3}s, {0,1}f)", "int64[N] x")),
    "lstm": (
        "1 1 -> 2 1",
        graph(
            f"y, next = LSTM<hidden_size=3>(x, {LSTM_WEIGHTS}, , , h, h)",
            "float[?,?,4] x, float[1,?,3] h",
            "float[] y, float[] next",
        ),
    ),
    "gru_from_zeros": (
        "0 -> 1",
        graph(
            f"{ROWS} s = Concat<axis=0>({{1}}, n, {{3}}) h = ConstantOfShape(s)"
            " t = Transpose<perm=[1,0,2]>(x)"
            " all, y = GRU<hidden_size=3>(t, W{1,9,4}, W{1,9,3}, , , h)",
            TOKENS,
        ),
    ),
    "static_quantization": (
        "0 -> 0",
        graph(
            f"{BYTES} w = QuantizeLinear(W{{4,2}}, {{0.01}}fs, one)"
            " m = QLinearMatMul(q, {0.01}fs, one, w, {0.01}fs, one, {0.01}fs, one)"
            " y = DequantizeLinear(m, {0.01}fs, one)"
        ),
    ),
    "fused_transformer": (
        "0 0 -> 0",
        graph(
            "e, lengths = com.microsoft.EmbedLayerNormalization(x, , W{2,4}, W{40,4}, , W{4}, W{4})"
            " a = com.microsoft.Attention<num_heads=2>(e, W{4,12}, W{12}, mask)"
            " m = com.microsoft.MultiHeadAttention<num_heads=2>(a, a, e)"
            " s = com.microsoft.SkipLayerNormalization(m, e, W{4}, W{4})"
            " y = com.microsoft.BiasGelu(s, W{4})",
            "int32[N,T] x, int32[N,T] mask",
        ),
    ),
    "linear_regressor": (
        "0 -> 0",
        graph("y = ai.onnx.ml.LinearRegressor<coefficients=[1.0,2.0,3.0,4.0]>(x)"),
    ),
    "function": ("0 -> 0", softmax_function(1)),
    "constant_branch": (
        "0 -> 0",
        graph("c = Equal({1}s, {1}s) " + branches("c", "Neg(x)", "Softmax<axis=0>(x)")),
    ),
    "branch_on_a_shared_input": (
        "0 - -> 0",
        graph(branches("c", "Neg(x)", "MatMul(x, W{4,300})"), "float[N,4] x, bool c"),
    ),
    # A fixed batch size.
    "fixed_four": ("0 -> 0 x4", graph("y = Softmax(x)", "float[4,4] x")),
    "fixed_in_reshapes": (
        "0 -> 0 x4",
        graph(
            "f = Reshape(x, {12,2}) m = MatMul(f, W{2,4}) y = Reshape(m, {4,-1})", "float[4,3,2] x"
        ),
    ),
    "fixed_with_class_token": (
        "0 -> 0 x3",
        graph("c = Expand(W{1,1,4}, {3,1,1}) y = Concat<axis=1>(c, x)", "float[3,5,4] x"),
    ),
    "fixed_with_a_list": ("0 - -> 0 x4", graph("y = Mul(x, k)", "float[4,4] x, float[4] k")),
    "fixed_with_open_length": ("0 -> 0 x2", graph("y = Softmax<axis=1>(x)", "float[2,T] x")),
    "one_row_needs_no_proof": (
        "0 -> 0 x1",
        graph("d = Det(x) y = Softmax<axis=0>(d)", "float[1,3,2,2] x"),
    ),
    "one_row_with_state": (
        "0 1 -> 1 x1",
        graph("y = Add(state, x)", "float[1,4] x, float[2,1,4] state"),
    ),
}

# Each has words that its refusal must hold.
REFUSED = {
    "softmax_over_rows": (
        'the Softmax node "mix" computes across the rows, and output "y"',
        graph("[mix] s = Softmax<axis=0>(x) y = Neg(s)"),
    ),
    "softmax_over_named_rows": ("Softmax", graph("y = Softmax<axis=0>(x)", "float[batch,T] x")),
    "softmax_over_state": ("Softmax", graph("y = Softmax<axis=1>(x)", "float[2,batch,4] x")),
    "old_softmax_before_rows": ("Softmax", "11" + graph("y = Softmax<axis=0>(x)", "float[4,N] x")),
    "sum_over_rows": ("ReduceSum", graph("y = ReduceSum(x, {0})")),
    "centred_on_the_batch": ("ReduceMean", graph("m = ReduceMean(x) y = Sub(x, m)")),
    "second_input_mixed": (
        "Softmax",
        graph("s = Softmax<axis=0>(z) y = Add(x, s)", "float[?,4] x, float[?,4] z"),
    ),
    "dynamic_quantization": (
        "DynamicQuantizeLinear",
        graph("q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)"),
    ),
    "fused_dynamic_quantization": (
        "one scale from all the rows",
        graph(
            "w = QuantizeLinear(W{4,2}, {0.01}fs)"
            " y = com.microsoft.DynamicQuantizeMatMul(x, w, {0.01}fs)"
        ),
    ),
    "scale_from_the_rows": (
        "QuantizeLinear",
        graph(
            "s = ReduceMax<keepdims=0>(x, {1}) q = QuantizeLinear<axis=1>(x, s) y = Cast<to=1>(q)"
        ),
    ),
    "divided_by_batch_size": ("batch size", graph(f"{ROWS} f = Cast<to=1>(n) y = Div(x, f)")),
    "divided_by_size": ("batch size", graph("n = Size(x) f = Cast<to=1>(n) y = Div(x, f)")),
    "batch_size_as_index": ("Gather", graph(f"{ROWS} w = Gather(W{{99,4}}, n) y = Add(x, w)")),
    "batch_size_spread": (
        "Expand",
        graph(f"{ROWS} s = Shape(x) e = Expand(n, s) y = Cast<to=1>(e)"),
    ),
    "batch_size_as_bound": ("Slice", graph(f"{ROWS} y = Slice(x, {{0}}, n, {{1}})")),
    "batch_size_as_output": (
        'output "y" depends on the batch size',
        graph("y = Shape(x)", outputs="int64[] y"),
    ),
    "mask_with_another_stride": ("Range", indexed_mask("y = Gather(list, flat)", stride="new")),
    "mask_of_the_row_before": (
        "Range",
        indexed_mask("j = Sub(flat, width) y = Gather(list, j)"),
    ),
    "mask_shifted_by_one": ("Range", indexed_mask("j = Add(flat, {1}) y = Gather(list, j)")),
    "mask_of_every_other_row": (
        "Range",
        indexed_mask("y = Gather(list, flat)", rows="Range({0}s, b, {2}s)"),
    ),
    "mask_with_rows_as_keys": (
        "Range",
        indexed_mask("i = Concat<axis=-1>(uk, ur) y = GatherND(mask, i)"),
    ),
    "mask_with_rows_twice": (
        "Range",
        indexed_mask("i = Concat<axis=-1>(ur, ur) y = GatherND(mask, i)"),
    ),
    "row_index_scattered": (
        "Range",
        indexed_mask(f"{PAIRS} v = Cast<to=1>(er) y = ScatterND(mask, i, v)"),
    ),
    "row_index_into_a_table": ("Range", indexed_mask("y = Gather(W{500}, flat)")),
    "row_index_added": (
        "Range",
        graph(
            f"{ROWS} s = Squeeze(n) r = Range({{0}}s, s, {{1}}s) f = Cast<to=1>(r)"
            " u = Unsqueeze(f, {1}) y = Add(x, u)"
        ),
    ),
    "table_cut_to_the_batch": (
        "Slice",
        graph(f"{ROWS} t = Slice(W{{99,4}}, {{0}}, n) y = Add(x, t)"),
    ),
    "rows_against_rows": ("pairs each row", graph("y = Gemm<transB=1>(x, x)")),
    "rows_contracted": ("Gemm", graph("y = Gemm<transA=1>(x, x)")),
    "rows_broadcast_crosswise": (
        "pairs each row",
        graph("u = Unsqueeze(x, {1}) y = Sub(u, x)"),
    ),
    "einsum_over_rows": ("Einsum", graph('y = Einsum<equation="bi,cj->bj">(x, x)')),
    "rows_as_filters": ("Conv", graph("y = Conv(x, x)", IMAGE)),
    "rows_as_width": (
        "Conv",
        graph("y = Conv<pads=[1,1]>(x, W{1,1,3})", "float[1,1,batch] x"),
    ),
    "running_sum": ("CumSum", graph("y = CumSum(x, {0}s)")),
    "rows_reversed": ("Slice", graph("y = Slice(x, {-1}, {-9999}, {0}, {-1})")),
    "first_hundred_rows": ("Slice", graph("y = Slice(x, {0}, {100})")),
    "first_row_subtracted": ("Gather", graph("f = Gather(x, {0}s) y = Sub(x, f)")),
    "rows_picked_by_rows": (
        "GatherElements",
        graph("z = Mul(x, {0}fs) i = Cast<to=7>(z) y = GatherElements(x, i)"),
    ),
    "table_read_by_place": (
        "GatherElements",
        graph("i = ArgMax<axis=1>(x) y = GatherElements<axis=1>(W{99,4}, i)"),
    ),
    "first_row_replaced": (
        "ScatterND",
        graph("i = Reshape({0}, {1,1}) y = ScatterND(x, i, W{1,4})"),
    ),
    "rows_doubled": ("Concat", graph("y = Concat<axis=0>(x, x)")),
    "rows_shifted": ("Pad", graph("y = Pad(x, {1,0,-1,0})")),
    "rows_resized": ("Resize", graph("y = Resize(x, , {2,1,1,1}f)", IMAGE)),
    "rows_sorted": ("TopK", graph(f"{ROWS} y, i = TopK<axis=0>(x, n)")),
    "rows_masked_by_place": ("Trilu", graph("y = Trilu(x)")),
    "rows_merged_in_output": ('output "y" merges the rows', graph("y = Reshape(x, {-1,2})")),
    "rows_scrambled": (
        "Reshape",
        graph("t = Transpose(x) s = Shape(x) y = Reshape(t, s)"),
    ),
    "rows_interleaved": (
        "arranged differently",
        graph(
            "t = Transpose(x) a = Reshape(t, {-1}) b = Reshape(x, {-1}) c = Add(a, b)"
            " y = Reshape(c, {-1,4})"
        ),
    ),
    "rows_tiled_then_regrouped": (
        "Reshape",
        graph("t = Tile(x, {2,1}) y = Reshape(t, {-1,8})"),
    ),
    "rows_paired_up": ("Reshape", graph("p = Reshape(x, {-1,8}) y = Reshape(p, {-1,4})")),
    "one_row_in_a_constant": ("Reshape", graph("y = Reshape(x, {1,4})")),
    "shape_from_the_caller": ("Reshape", graph("y = Reshape(x, s)", "float[N,4] x, int64[2] s")),
    "squeezed_blindly": ("Squeeze", graph("y = Squeeze(x)")),
    "normalised_over_rows": (
        "LayerNormalization",
        graph("y = LayerNormalization<axis=0>(x, W{4})"),
    ),
    "batch_statistics": (
        "BatchNormalization",
        graph("y, m, v = BatchNormalization<training_mode=1>(x, W{4}, W{4}, W{4}, W{4})"),
    ),
    "pool_indices": (
        "MaxPool",
        graph("p, i = MaxPool<kernel_shape=[2,2]>(x) y = Cast<to=1>(i)", IMAGE),
    ),
    "rows_as_time": (
        "LSTM",
        graph(f"y = LSTM<hidden_size=3>(x, {LSTM_WEIGHTS})", "float[batch,1,4] x"),
    ),
    "noise": ("random", graph("r = RandomNormal<shape=[4]>() y = Add(x, r)")),
    "data_dependent_shape": ("NonZero", graph("i = NonZero(x) y = Cast<to=1>(i)")),
    "unknown_operator_then_transpose": (
        "Det",
        graph("d = Det(x) y = Transpose(d)", "float[N,3,2,2] x"),
    ),
    "function_over_rows": ("Softmax", softmax_function(0)),
    "branch_on_batch_size": (
        "If",
        graph(f"{ROWS} c = Less(n, {{9}}) " + branches("c", "Neg(x)", "Tanh(x)")),
    ),
    "branch_that_mixes": (
        "Softmax",
        graph(branches("c", "Neg(x)", "Softmax<axis=0>(x)"), "float[N,4] x, bool c"),
    ),
    "branches_that_differ": (
        "If",
        graph(branches("c", "Neg(x)", "Transpose(x)"), "float[N,?] x, bool c"),
    ),
    "loop_that_reads_rows": (
        "Loop",
        graph(
            "y = Loop<body = b (int64 i, bool c) => (bool d, float[] m)"
            ' { d = Identity(c) m = ReduceSum(x) }>({2}s, "")'
        ),
    ),
    "fixed_with_a_bias_for_each_place": ("place", graph("y = Add(x, W{4,4})", "float[4,4] x")),
    "fixed_softmax_over_rows": ("Softmax", graph("y = Softmax<axis=0>(x)", "float[4,4] x")),
    "fixed_scrambled": (
        "Reshape",
        graph("r = Reshape(x, {3,4}) y = Softmax(r)", "float[4,3] x"),
    ),
    "one_row_without_an_axis": (
        'output "y" has no axis',
        graph("y = Reshape(x, {4})", "float[1,4] x"),
    ),
    "only_scalars": ('"x" is float32', graph("y = Neg(x)", "float x")),
    "undeclared_rank": ('"x" does not declare its rank', graph("y = Neg(x)")),
    "narrow_input": ('input "x" is int4', graph("y = DequantizeLinear(x, {1}fs)", "int4[N,4] x")),
    "sequence_output": (
        'output "y" is seq',
        graph("y = SequenceConstruct(x)", outputs="seq(float[]) y"),
    ),
}

OTHER = {
    "plain": graph("y = Tanh(x)", outputs="float[N,4] y"),
    "square": graph("y = Tanh(x)", "float[?,?] x"),
    "softmax_down": graph("y = Softmax<axis=0>(x)", "float[?,?] x"),
    "softmax_along": graph("y = Softmax(x)", "float[N,T] x"),
    "regroup": graph("y = Reshape(x, {-1,4})", "float[?,2] x"),
    "picky": graph("m = MatMul(x, W{37,1}) y = Add(x, m)", "float[N,T] x", "float[N,T] y"),
    "lengths": graph(
        "turned = Transpose<perm=[1,0,2]>(x) pairs = MatMul(x, k) k = Transpose<perm=[0,2,1]>(x)"
        " total = ReduceSum(x, {1})",
        TOKENS,
        "float[] turned, float[] pairs, float[] total",
    ),
    "unfollowed": graph(
        "c = Concat<axis=1>(x, x) y = Slice(c, {0}, {999}, {1}, {2})",
        "float[N,T] x",
        "float[N,T] y",
    ),
}
