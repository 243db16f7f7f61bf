"""Random graphs of the operators that the compiler takes, to try its passes in many combinations.

Usage: random_cases.py FOLDER FIRST_SEED COUNT
"""

import sys
from pathlib import Path

import numpy as np
from case_graph import Graph, write_model

SIZES = [1, 2, 3, 4, 5, 8, 8, 12, 16, 16, 17, 24, 32, 40, 64]
MAX_ELEMENTS = 60_000


class RandomGraph:
    """Each step takes a value and its shape, and returns another, or None if it does not apply."""

    def __init__(self, seed):
        self.g = Graph(str(seed), np.float16 if seed % 3 == 0 else np.float32, 18)
        self.random = self.g.random
        self.values = []

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def axis(self, shape):
        return int(self.random.integers(len(shape)))

    def activation(self, x, shape):
        return getattr(self.g, self.pick(["Relu", "Tanh", "Neg", "Sigmoid", "Abs"]))(x), shape

    def binary(self, x, shape):
        earlier = [name for name, other in self.values if other == shape and name != x]
        sizes = [size if self.random.random() < 0.6 else 1 for size in shape[self.axis(shape) :]]
        fresh = self.pick([self.g.input, self.g.normal])
        other = self.pick(earlier) if earlier and self.random.random() < 0.7 else fresh(*sizes)
        return getattr(self.g, self.pick(["Add", "Add", "Sub", "Max"]))(x, other), shape

    def transpose(self, x, shape):
        order = self.random.permutation(len(shape)).tolist()
        return self.g.Transpose(x, perm=order), [shape[axis] for axis in order]

    def reshape(self, x, shape):
        rest, sizes = int(np.prod(shape)), []
        for _ in range(self.random.integers(1, 4)):
            sizes.append(self.pick([size for size in range(1, 65) if rest % size == 0]))
            rest //= sizes[-1]
        return self.g.Reshape(x, [*sizes, rest]), [*sizes, rest]

    def slice(self, x, shape):
        axis, step = self.axis(shape), self.pick([1, 1, 1, 2, 3])
        start = self.pick([0, shape[axis] // 2, int(self.random.integers(shape[axis]))])
        end = self.pick([shape[axis], int(self.random.integers(start, shape[axis])) + 1])
        size = len(range(start, end, step))
        return self.g.Slice(x, [start], [end], [axis], [step]), replaced(shape, axis, size)

    def concatenate(self, x, shape):
        axis = self.axis(shape)
        fitting = [
            (name, other)
            for name, other in self.values
            if len(other) == len(shape) and replaced(other, axis, shape[axis]) == shape
        ]
        parts = [(x, shape), *(self.pick(fitting) for _ in range(self.random.integers(1, 3)))]
        size = sum(other[axis] for _, other in parts)
        return self.g.Concat(*(name for name, _ in parts), axis=axis), replaced(shape, axis, size)

    def pad(self, x, shape):
        pads = self.random.choice([0, 0, 0, 1, 2, 8], (2, len(shape)))
        return self.g.Pad(x, pads.ravel(), self.pick([0.0, 1.5])), (shape + pads.sum(0)).tolist()

    def gather(self, x, shape):
        axis, count = self.axis(shape), self.pick(SIZES)
        indices = self.random.integers(-shape[axis], shape[axis], count)
        indices = self.pick([indices, self.g.given(indices)])
        return self.g.Gather(x, indices, axis=axis), replaced(shape, axis, count)

    def reduce(self, x, shape):
        axes = sorted({self.axis(shape), self.axis(shape)})
        reduced = getattr(self.g, self.pick(["ReduceMean", "ReduceMax"]))(x, axes)
        if self.random.random() < 0.5:
            return self.g.Add(x, reduced), shape
        return reduced, [1 if axis in axes else size for axis, size in enumerate(shape)]

    def softmax(self, x, shape):
        return self.g.Softmax(x, axis=self.pick([-1, self.axis(shape)])), shape

    def linear(self, x, shape):
        size = self.pick(SIZES)
        return self.g.linear(x, shape[-1], size), replaced(shape, -1, size)

    def product(self, x, shape):
        other = self.g.input(
            *shape[:-2], shape[-1], size := self.pick(SIZES), scale=shape[-1] ** -0.5
        )
        return self.g.MatMul(x, other), replaced(shape, -1, size)

    def convolution(self, x, shape):
        if len(shape) not in (3, 4):
            return None
        group = self.pick([1, 1, shape[1], 2 if shape[1] % 2 == 0 else 1])
        outs = group * (self.pick(SIZES) if group < 3 else 1)
        window = [self.pick([1, 3, 3, 5]) for _ in shape[2:]]
        strides = [self.pick([1, 1, 2]) for _ in window]
        sizes = [(size - 1) // stride + 1 for size, stride in zip(shape[2:], strides, strict=True)]
        y = self.g.conv(x, shape[1], outs, *window, group=group, strides=strides)
        return y, [shape[0], outs, *sizes]

    def grow(self):
        steps = [
            self.activation,
            self.binary,
            self.binary,
            self.transpose,
            self.reshape,
            self.slice,
        ]
        steps += [self.concatenate, self.pad, self.gather, self.reduce, self.softmax, self.product]
        steps += [self.linear, self.linear, self.convolution, self.convolution]
        shape = [self.pick(SIZES) for _ in range(self.random.integers(2, 5))]
        while np.prod(shape) > MAX_ELEMENTS:
            shape[int(np.argmax(shape))] //= 2
        self.values.append((self.g.input(*shape), shape))
        length = self.random.integers(3, 14)
        while len(self.values) <= length:
            nodes = len(self.g.nodes)
            made = self.pick(steps)(*self.pick([*self.values[-1:] * 5, *self.values[-3:]]))
            if made is not None and np.prod(made[1]) <= MAX_ELEMENTS:
                self.values.append(made)
            else:
                del self.g.nodes[nodes:]
        return self.g.model(dict.fromkeys([self.values[-1][0], self.pick(self.values[1:])[0]]))


def replaced(shape, axis, size):
    shape = list(shape)
    shape[axis] = size
    return shape


def write_random_case(seed, folder):
    graph = RandomGraph(seed)
    path = folder / f"random_{seed}_{np.dtype(graph.g.dtype).name}"
    write_model(path, graph.grow(), graph.g.feed)
    return path


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    for each in range(first, first + count):
        write_random_case(each, Path(sys.argv[1]))
