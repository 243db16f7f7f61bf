"""Small graphs at awkward sizes, with the number of kernels that each should become.

Usage: compiler_cases.py FOLDER   writes each case for `compiler_check`
"""

import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import onnx
from case_graph import Graph, in_bfloat16, write_model
from onnx import TensorProto, helper

CASES = {}
BOTH = ("float32", "float16")
ALL = (*BOTH, "bfloat16")
Case = namedtuple("Case", "build dtype opset kernels")


def case(kernels, dtypes=BOTH, opset=18):
    def register(build):
        for dtype in dtypes:
            CASES[f"{build.__name__}_{dtype}"] = Case(build, dtype, opset, kernels)
        return build

    return register


def write_case(name, folder):
    build, dtype, opset, _ = CASES[name]
    graph = Graph(name, np.float16 if dtype == "float16" else np.float32, opset)
    outputs = build(graph)
    model = graph.model([outputs] if isinstance(outputs, str) else list(outputs))
    write_model(folder / name, model, graph.feed)
    if dtype == "bfloat16":  # The CPU provider has few kernels for it.
        onnx.save(in_bfloat16(model), folder / name / "model.onnx")
    return folder / name


# Convolutions


@case(kernels=4)
def residual_block(g):
    x = g.Relu(g.conv(g.input(2, 24, 29, 17), 24, 40, 3, 3))
    y = g.conv(g.Relu(g.conv(x, 40, 40, 3, 3)), 40, 40, 3, 3)
    return g.Relu(g.Add(y, x))


@case(kernels=2)
def stem_with_three_channels(g):
    x = g.Relu(g.conv(g.input(1, 3, 37, 29), 3, 16, 7, 7, strides=[2, 2]))
    return g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1)


@case(kernels=2)
def odd_channels(g):
    x = g.conv(g.input(3, 5, 6, 11), 5, 19, 3, 2, pads=[2, 0, 1, 3], dilations=[2, 1])
    return g.conv(g.Tanh(x), 19, 7, 1, 3, strides=[1, 2])


@case(kernels=1)
def patches(g):
    return g.conv(g.input(2, 3, 32, 48), 3, 24, 8, 8, strides=[8, 8], pads=[0] * 4)


@case(kernels=2)
def deep_convolution_with_few_pixels(g):
    return g.conv(g.input(1, 264, 5, 5), 264, 72, 3, 3)


@case(kernels=3)
def grouped_convolutions(g):
    x = g.conv(g.input(2, 32, 10, 9), 32, 48, 3, 3, group=2)
    return g.conv(g.Relu(x), 48, 18, 3, 3, group=6)


@case(kernels=4)
def inverted_residual(g):
    x = g.HardSwish(g.conv(g.input(2, 16, 35, 33), 16, 48, 3, 3))
    x = g.Clip(g.conv(x, 48, 48, 5, 5, group=48, strides=[2, 2]), 0.0, 6.0)
    return g.conv(x, 48, 24, 1, 1)


@case(kernels=1)
def depthwise_with_multiplier_and_long_window(g):
    return g.conv(g.input(1, 6, 20, 21), 6, 12, 11, 9, group=6)


@case(kernels=3)
def convolutions_over_a_line(g):
    x = g.conv(g.input(2, 16, 101), 16, 32, 5, dilations=[3])
    return g.conv(g.LeakyRelu(x), 32, 8, 3, strides=[2])


@case(kernels=2, dtypes=["float32"])
def convolution_over_a_volume(g):
    return g.conv(g.input(1, 8, 5, 6, 7), 8, 12, 3, 3, 3)


@case(kernels=2, dtypes=["float32"])
def transposed_without_overlap(g):
    weights = g.normal(16, 12, 2, 2, scale=0.25)
    return g.Relu(g.ConvTranspose(g.input(2, 16, 105, 77), weights, g.normal(12), strides=[2, 2]))


@case(kernels=3, dtypes=["float32"])
def transposed_with_overlap(g):
    attributes = dict(strides=[2, 3], pads=[1, 2, 0, 1], output_padding=[1, 0], dilations=[1, 2])
    weights = g.normal(16, 5, 3, 4, scale=0.2)
    return g.ConvTranspose(g.input(1, 16, 6, 5), weights, g.normal(10), group=2, **attributes)


@case(kernels=5)
def squeeze_and_excitation(g):
    x = g.Relu(g.conv(g.input(5, 16, 8, 8), 16, 64, 1, 1))
    y = g.conv(x, 64, 64, 3, 3)
    gate = g.linear(g.Relu(g.linear(g.ReduceMean(y, [2, 3], keepdims=0), 64, 24)), 24, 128)
    scale, shift = g.Split(g.Reshape(gate, [-1, 128, 1, 1]), axis=1, num_outputs=2, outputs=2)
    x = g.Relu(g.Add(g.Add(g.Mul(g.Sigmoid(scale), y), shift), x))
    return g.linear(g.Flatten(x), 4096, 11)


@case(kernels=4)
def split_and_concatenation(g):
    first, second = g.Split(
        g.silu(g.conv(g.input(1, 32, 32, 22), 32, 32, 3, 3)), [16, 16], axis=1, outputs=2
    )
    third = g.Add(second, g.silu(g.conv(second, 16, 16, 3, 3)))
    return g.conv(g.Concat(first, second, third, axis=1), 48, 24, 1, 1)


@case(kernels=3)
def heads_that_share_an_input(g):
    x = g.Relu(g.conv(g.input(1, 8, 10, 10), 8, 16, 3, 3))
    return g.Relu(g.conv(x, 16, 24, 3, 3)), g.Sigmoid(g.conv(x, 16, 8, 3, 3))


@case(kernels=5)
def upsampling_with_a_skip(g):
    x = g.conv(g.input(1, 8, 12, 8), 8, 16, 3, 3)
    small = g.conv(x, 16, 8, 3, 3, strides=[2, 2])
    large = g.Resize(small, "", np.float32([1, 1, 2, 2]), mode="nearest")
    return g.conv(g.Concat(large, x, axis=1), 24, 8, 3, 3)


@case(kernels=1, dtypes=["float32"])
def bilinear_resize(g):
    return g.Resize(g.input(2, 3, 7, 9), "", "", [2, 3, 16, 5], mode="linear")


@case(kernels=1)
def average_pool_with_padding(g):
    attributes = dict(kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1], ceil_mode=1)
    return g.AveragePool(g.input(2, 5, 10, 9), **attributes)


@case(kernels=3)
def large_global_pool(g):
    return g.GlobalAveragePool(g.conv(g.input(1, 3, 96, 80), 3, 24, 3, 3))


# Normalisations and other reductions


@case(kernels=5)
def exported_group_norm(g):
    x = g.conv(g.input(2, 8, 48, 40), 8, 32, 3, 3)
    ones, zeros = np.ones(8, g.dtype), np.zeros(8, g.dtype)
    y = g.Reshape(g.InstanceNormalization(g.Reshape(x, [0, 8, -1]), ones, zeros), g.Shape(x))
    return g.silu(g.Add(g.Mul(y, g.normal(32, 1, 1)), g.normal(32, 1, 1)))


@case(kernels=1, dtypes=["float32"])
def instance_norm_far_from_zero(g):
    return g.InstanceNormalization(g.input(3, 5, 211, mean=100), g.normal(5), g.normal(5))


@case(kernels=1)
def layer_norm_of_a_sum(g):
    return g.norm(g.Add(g.input(3, 7, 100, mean=30), g.input(7, 100)), 100)


@case(kernels=1, dtypes=ALL)
def layer_norm_of_many_long_rows(g):
    return g.norm(g.input(601, 1160), 1160)


@case(kernels=1, dtypes=["float32"])
def spelled_out_rms_norm(g):
    x = g.input(1100, 24)
    return g.Mul(g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), [-1]), 1e-6))), g.normal(24))


@case(kernels=1)
def softmax_of_long_rows(g):
    return g.Softmax(g.input(67, 9013, scale=3))


@case(kernels=1)
def softmax_down_columns(g):
    return g.LogSoftmax(g.input(3, 50, 12), axis=1)


@case(kernels=3, dtypes=["float32"])
def reductions_along_each_axis(g):
    x = g.input(37, 300, 20)
    return g.ReduceMax(x, [0]), g.ReduceSum(x, [1], keepdims=0), g.ReduceL2(x, [2])


@case(kernels=1, dtypes=["float32"])
def index_of_the_largest(g):
    return g.ArgMax(g.input(9, 1001), axis=1, keepdims=0)


# Matrix products and attention


@case(kernels=3, dtypes=["bfloat16"])
@case(kernels=2)
def feed_forward(g):
    x = g.input(3, 23, 72)
    y = g.linear(x, 72, 136)
    gelu = g.Mul(g.Mul(y, g.Add(g.Erf(g.Div(y, 2**0.5)), 1.0)), 0.5)
    return g.Add(g.linear(gelu, 136, 72), x)


@case(kernels=1)
def product_of_many_tiles(g):
    return g.Relu(g.linear(g.input(1500, 200), 200, 264))


@case(kernels=2)
def products_that_libraries_take(g):
    values = g.normal(4100, 512)
    values[7, 9] = np.nan
    x = g.given(values)
    return g.Tanh(g.linear(g.Relu(g.Add(g.linear(x, 512, 512), x)), 512, 512))


@case(kernels=4)
def convolutions_that_libraries_take(g):
    values = g.normal(8, 64, 62, 60)
    values[1, 2, 3, 4] = np.nan
    x = g.Relu(g.conv(g.given(values), 64, 64, 3, 3))
    return g.silu(g.conv(g.Relu(g.Add(g.conv(x, 64, 64, 3, 3), x)), 64, 256, 3, 3, strides=[2, 2]))


@case(kernels=2)
def matrix_times_vector(g):
    return g.linear(g.Relu(g.linear(g.input(1, 520), 520, 1003)), 1003, 300)


@case(kernels=1)
def product_of_two_inputs(g):
    return g.MatMul(g.input(2, 1, 33, 45, scale=0.3), g.input(3, 45, 21))


@case(kernels=1)
def transposed_gemm(g):
    return g.Gemm(
        g.normal(40, 19, scale=0.2),
        g.input(50, 40),
        g.input(19, 1),
        transA=1,
        transB=1,
        alpha=0.5,
        beta=2.0,
    )


def padding_mask(g, tokens, lengths):
    return g.given((np.arange(tokens) < np.array(lengths)[:, None]).astype(np.int64))


def attend(g, x, width, count, size, adjust):
    scores = g.MatMul(g.heads(x, width, count, size), g.heads(x, width, count, size, (0, 2, 3, 1)))
    weights = g.Softmax(adjust(g.Mul(scores, size**-0.5)))
    mixed = g.Transpose(g.MatMul(weights, g.heads(x, width, count, size)), perm=[0, 2, 1, 3])
    return g.Reshape(mixed, [0, 0, -1])


@case(kernels=5)
def encoder_layer_with_a_row_that_hides_every_key(g):
    tokens = g.given(g.random.integers(-50, 50, (3, 37)))
    x = g.norm(g.Add(g.Gather(g.normal(50, 64), tokens), g.normal(37, 64)), 64)
    mask = g.Cast(
        padding_mask(g, 37, [37, 5, 0]), to=helper.np_dtype_to_tensor_dtype(np.dtype(g.dtype))
    )
    bias = g.Mul(
        g.Sub(1.0, g.Unsqueeze(mask, [1, 2])),
        float(np.finfo(np.float32).min if g.dtype == np.float32 else -8),
    )
    mixed = attend(g, x, 64, 2, 32, lambda scores: g.Add(scores, bias))
    return g.norm(g.Add(g.linear(mixed, 64, 64), x), 64)


@case(kernels=2)
def attention_with_odd_heads_and_a_boolean_mask(g):
    seen = g.Cast(g.Unsqueeze(padding_mask(g, 21, [0, 9]), [1, 2]), to=TensorProto.BOOL)
    return attend(g, g.input(2, 21, 24), 24, 8, 15, lambda scores: g.Where(seen, scores, -np.inf))


@case(kernels=3, dtypes=["bfloat16"])
@case(kernels=2)
def long_attention_with_a_position_bias(g):
    return attend(
        g, g.input(4, 301, 32), 32, 6, 64, lambda scores: g.Add(scores, g.normal(6, 301, 301))
    )


@case(kernels=1)
def attention_that_replaces_nan(g):
    query, key, value = g.input(2, 3, 9, 128), g.input(2, 3, 50, 128), g.input(2, 3, 50, 40)
    bias = g.given(
        np.where(np.arange(50) < np.array([0, 44])[:, None, None, None], 0, -np.inf).astype(g.dtype)
    )
    weights = g.Softmax(g.Add(g.MatMul(query, g.Transpose(key, perm=[0, 1, 3, 2])), bias))
    return g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights), value)


@case(kernels=3, dtypes=["float32"], opset=23)
def causal_attention_with_grouped_and_rotated_heads(g):
    angles = g.random.uniform(0, 6, (40, 8)).astype(g.dtype)
    positions = g.given(g.random.integers(0, 40, (2, 19)))
    query, key = (
        g.RotaryEmbedding(g.input(2, heads, 19, 16), np.cos(angles), np.sin(angles), positions)
        for heads in (6, 2)
    )
    return g.Attention(query, key, g.input(2, 2, 19, 16), is_causal=1)


@case(kernels=1, dtypes=["float32"])
def multi_head_attention_operator(g):
    mask = g.Cast(padding_mask(g, 30, [30, 11]), to=TensorProto.INT32)
    operands = g.input(2, 7, 64), g.input(2, 30, 64), g.input(2, 30, 64), "", mask
    return g.MultiHeadAttention(*operands, num_heads=4, domain="com.microsoft")


@case(kernels=2, dtypes=["float32"])
def packed_attention_operator(g):
    operands = (
        g.input(2, 18, 32),
        g.normal(32, 96, scale=0.2),
        g.normal(96),
        g.given(np.int32([18, 4])),
    )
    return g.Attention(*operands, num_heads=2, domain="com.microsoft")


@case(kernels=5, dtypes=["float32"])
def group_query_attention_with_a_window(g):
    angles = g.random.uniform(0, 6, (40, 8)).astype(g.dtype)
    lengths = g.given(np.int32([22, 22])), np.int32([23])
    operands = g.input(2, 23, 128), "", "", "", "", *lengths, np.cos(angles), np.sin(angles)
    attributes = dict(num_heads=4, kv_num_heads=2, local_window_size=5, do_rotary=1)
    return g.GroupQueryAttention(*operands, outputs=3, domain="com.microsoft", **attributes)


@case(kernels=2, dtypes=["float32"])
def dynamically_quantised_product(g):
    values, scale, zero = g.DynamicQuantizeLinear(g.input(2, 19, 80), outputs=3)
    sums = g.MatMulInteger(
        values, g.random.integers(-64, 64, (80, 56), np.int8), zero, np.zeros(56, np.int8)
    )
    return sums, g.Mul(g.Cast(sums, to=TensorProto.FLOAT), scale)


@case(kernels=1, dtypes=["float32"])
def integer_product_with_two_zero_points(g):
    values = g.given(g.random.integers(0, 256, (333, 500), np.uint8))
    return g.MatMulInteger(
        values, g.random.integers(0, 256, (500, 121), np.uint8), np.uint8(7), np.uint8(130)
    )


@case(kernels=1, dtypes=["float32"])
def product_between_quantise_and_dequantise(g):
    values = g.given(g.random.integers(0, 256, (3, 29, 48), np.uint8))
    x = g.DequantizeLinear(values, 0.02, np.uint8(120))
    weights = g.random.integers(-128, 128, (48, 40), np.int8)
    return g.MatMul(
        x, g.DequantizeLinear(weights, g.normal(40, scale=0.01), np.zeros(40, np.int8), axis=1)
    )


# Element-wise work and movement


@case(kernels=1)
def special_values_survive_activations(g):
    values = g.normal(40, 16)
    values[3, 5], values[9, 0], values[20, 7] = np.nan, np.inf, -np.inf
    x = g.given(values)
    return g.Concat(g.Max(x, 0.0), g.Sigmoid(x), g.Tanh(x), g.Min(x, g.normal(16)), axis=1)


@case(kernels=1)
def movement_is_one_kernel(g):
    x = g.Transpose(g.Reshape(g.input(6, 10, 14), [3, 4, 5, 14]), perm=[2, 0, 3, 1])
    x = g.Slice(
        g.Pad(x, [0, 1, 2, 0, 1, 0, 3, 2], mode="reflect"), [17, 0], [2, 5], [2, 3], [-3, 2]
    )
    return g.Tile(g.Gather(x, g.given(np.int64([[3, -1], [0, 2]])), axis=1), [1, 2, 1, 1, 3])


@case(kernels=1, dtypes=["float32"])
def integers_and_booleans(g):
    a, b = (
        g.given(g.random.integers(1, 99, shape) * g.random.choice([-1, 1], shape))
        for shape in [(7, 12), 12]
    )
    small = g.Cast(g.Mul(g.Mod(a, b), g.Div(a, b)), to=TensorProto.INT8)
    return small, g.Xor(g.Less(small, np.int8(3)), g.Equal(small, np.int8(0)))


@case(kernels=2, dtypes=["float32"])
def scattered_rows(g):
    indices = g.given(np.int64([[[4, -1], [0, 2]], [[-3, 0], [1, 1]]]))
    return g.ScatterND(g.input(5, 7, 9), indices, g.input(2, 2, 9))


@case(kernels=2)
def rows_gathered_by_several_indices(g):
    data = g.input(3, 5, 7, 9)
    whole = g.GatherND(data, np.int64([[[1, -1], [0, 1]], [[-2, 0], [1, 1]]]))
    return whole, g.GatherND(data, np.int64([[[1]], [[0]], [[-1]]]), batch_dims=1)


def selected(g, x, mask):
    return g.GatherND(x, g.Transpose(g.NonZero(mask)))


def assigned(g, x, mask, values):
    """`x[mask] = values`, as PyTorch exports it."""
    places = g.Transpose(g.NonZero(g.Expand(mask, g.Shape(x))))
    return g.ScatterND(x, places, g.Slice(g.Reshape(values, [-1]), [0], g.size(places, 0)))


def with_first_column(g, rows, value):
    """`rows[:, 0] = value`, likewise."""
    numbers = g.Unsqueeze(g.Range(np.int64(0), g.Squeeze(g.size(rows, 0)), np.int64(1)), [1])
    places = g.Concat(numbers, g.Mul(numbers, [0]), axis=1)
    return g.ScatterND(rows, places, g.Expand(value, g.size(rows, 0)))


@case(kernels=2, dtypes=["float32"])
def bins_of_the_elements_that_a_mask_selects(g):
    x, widths = g.input(2, 23), g.input(2, 23, 5)
    is_inside = g.Less(g.Abs(x), 1.0)
    edges = g.CumSum(g.Softmax(selected(g, widths, is_inside)), np.int64(-1))
    inside = g.Unsqueeze(selected(g, x, is_inside), [1])
    below = g.Cast(g.Less(with_first_column(g, edges, -1.0), inside), to=TensorProto.INT64)
    edge = g.GatherElements(edges, g.Sub(g.ReduceSum(below, [1]), [1]), axis=1)
    return assigned(g, g.Neg(x), is_inside, g.Mul(edge, inside))


@case(kernels=4, dtypes=["float32"])
def masks_that_select_nothing_and_everything(g):
    x = g.input(3, 19)
    masks = g.Greater(x, 100.0), g.Less(x, 100.0)
    return [assigned(g, x, mask, g.Tanh(selected(g, x, mask))) for mask in masks]


@case(kernels=9, dtypes=["float32"])
def lstm_in_both_directions(g):
    weights = g.normal(2, 64, 24, scale=0.2), g.normal(2, 64, 16, scale=0.2), g.normal(2, 128)
    states = g.input(2, 5, 16), g.input(2, 5, 16)
    attributes = dict(hidden_size=16, direction="bidirectional", outputs=3)
    return g.LSTM(g.input(1, 5, 24), *weights, "", *states, **attributes)


@case(kernels=12, dtypes=["float32"])
def lstm_backwards_over_some_steps(g):
    weights = g.normal(1, 48, 10, scale=0.3), g.normal(1, 48, 12, scale=0.3)
    return g.LSTM(g.input(4, 1, 10), *weights, hidden_size=12, direction="reverse")


@case(kernels=2, dtypes=["float32"])
def positions_counted_from_a_mask(g):
    mask = g.given(g.random.integers(0, 2, (3, 37)))
    return g.CumSum(mask, np.int64(1)), g.CumSum(mask, np.int64(-2), exclusive=1, reverse=1)


# Graphs that compute with their shapes


@case(kernels=1, dtypes=["float32"])
def branches_on_a_flag_and_on_a_size(g):
    x = g.input(3, 21)

    def by_size():
        return g.If(
            g.Greater(g.size(x, 1), [20]),
            then_branch=g.branch(lambda: g.Mul(g.Tanh(x), 3.0)),
            else_branch=g.branch(lambda: g.Neg(x)),
        )

    is_set = g.Equal(g.given(np.int64([16])), [16])
    return g.If(
        is_set,
        then_branch=g.branch(by_size),
        else_branch=g.branch(lambda: g.Hardmax(x)),
    )


@case(kernels=10)
def decoder_step_with_a_cache(g):
    x, past_keys, past_values = g.input(1, 1, 48), g.input(1, 3, 21, 16), g.input(1, 3, 21, 16)
    position = g.size(past_keys, 2)
    x = g.Add(x, g.Gather(g.normal(64, 48), position))
    keys = g.Concat(past_keys, g.heads(x, 48, 3, 16), axis=2)
    values = g.Concat(past_values, g.heads(x, 48, 3, 16), axis=2)
    scores = g.MatMul(g.heads(x, 48, 3, 16), g.Transpose(keys, perm=[0, 1, 3, 2]))
    total = g.size(keys, 2)
    bias = g.Slice(g.normal(64, 64), g.Concat(position, [0], axis=0), g.Tile(total, [2]))
    mixed = g.MatMul(g.Softmax(g.Add(g.Mul(scores, 0.25), bias)), values)
    return g.linear(g.Reshape(mixed, [1, 1, -1]), 48, 48), keys, values


@case(kernels=4, dtypes=["float32"])
def tokens_of_all_rows_in_one_product(g):
    x = g.input(3, 13, 32)
    tokens = g.Range(np.int64(0), g.Squeeze(g.size(x, 1)), np.int64(1))
    y = g.Gemm(g.Reshape(g.Add(x, g.Gather(g.normal(40, 32), tokens)), [-1, 32]), g.normal(32, 24))
    shape = g.Concat(g.size(x, 0), g.size(x, 1), [-1, 8], axis=0)
    return g.ReduceMean(g.Reshape(y, shape), [1]), g.Shape(y)


@case(kernels=1, dtypes=["float32"])
def padding_to_a_multiple_that_is_computed_in_floats(g):
    x = g.input(2, 19)
    length = g.size(x, 1)
    rounded = g.Mul(g.Ceil(g.Div(g.Cast(length, to=TensorProto.FLOAT), 4.0)), 4.0)
    extra = g.Sub(g.Cast(rounded, to=TensorProto.INT64), length)
    padded = g.Pad(x, g.Concat([0, 2, 0], g.Add(extra, [2]), axis=0), mode="edge")
    return g.Reshape(padded, [0, -1, 4])


if __name__ == "__main__":
    for case_name in CASES:
        write_case(case_name, Path(sys.argv[1]))
