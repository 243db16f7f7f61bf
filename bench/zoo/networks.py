"""The zoo's networks that no package of ours supplies. Their weights are random."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def _conv_unit(ins: int, outs: int, size: int = 1, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(ins, outs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outs), nn.SiLU())


def _concat(*parts: Tensor) -> Tensor:
    return torch.cat(parts, dim=1)


class _CrossStageBlock(nn.Module):
    """YOLOv8's C2f: half of the channels pass through bottlenecks, and every result is kept."""

    def __init__(self, ins: int, outs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        self.half_width, self.residual = outs // 2, residual
        half = self.half_width
        self.widen = _conv_unit(ins, outs)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(_conv_unit(half, half, 3), _conv_unit(half, half, 3))
            for _ in range(depth)
        )
        self.merge = _conv_unit(outs + depth * half, outs)

    def forward(self, x: Tensor) -> Tensor:
        kept, x = self.widen(x).split(self.half_width, dim=1)
        results = [kept, x]
        for bottleneck in self.bottlenecks:
            x = x + bottleneck(x) if self.residual else bottleneck(x)
            results.append(x)
        return self.merge(_concat(*results))


class _DetectionHead(nn.Module):
    """Predicts each side of a box as a distribution over distances, and decodes the boxes."""

    BINS, CLASSES = 16, 80

    def __init__(self, side: int, widths: tuple[int, ...], strides: tuple[int, ...]) -> None:
        super().__init__()

        def branch(ins: int, outs: int) -> nn.Sequential:
            units = _conv_unit(ins, outs, 3), _conv_unit(outs, outs, 3)
            return nn.Sequential(*units, nn.Conv2d(outs, outs, 1))

        self.boxes = nn.ModuleList(branch(width, 4 * self.BINS) for width in widths)
        self.classes = nn.ModuleList(branch(width, self.CLASSES) for width in widths)
        centres, scales = [], []
        for stride in strides:
            steps = torch.arange(side // stride) + 0.5
            centres.append(torch.stack(torch.meshgrid(steps, steps, indexing="xy")).flatten(1))
            scales.append(torch.full((1, len(steps) ** 2), float(stride)))
        self.centres, self.scales = _concat(*centres)[None], _concat(*scales)
        self.distances = torch.arange(float(self.BINS)).view(1, self.BINS, 1, 1)
        self.cells = self.scales.numel()

    def forward(self, *levels: Tensor) -> Tensor:
        channels = [4 * self.BINS, self.CLASSES]
        predictions = [
            _concat(boxes(x), classes(x)).view(1, sum(channels), -1)
            for x, boxes, classes in zip(levels, self.boxes, self.classes, strict=True)
        ]
        sides, scores = torch.cat(predictions, dim=2).split(channels, dim=1)
        shares = sides.view(1, 4, self.BINS, self.cells).transpose(1, 2).softmax(dim=1)
        expected = functional.conv2d(shares, self.distances).view(1, 4, self.cells)
        before, after = expected.split(2, dim=1)
        start, end = self.centres - before, self.centres + after
        return _concat(_concat((start + end) / 2, end - start) * self.scales, scores.sigmoid())


class Detector(nn.Module):
    """The layers and widths of YOLOv8n. For one image it gives 84 values in 8,400 cells."""

    SIDE = 640

    def __init__(self) -> None:
        super().__init__()

        def halving(ins: int, depth: int) -> nn.Sequential:
            block = _CrossStageBlock(2 * ins, 2 * ins, depth, residual=True)
            return nn.Sequential(_conv_unit(ins, 2 * ins, 3, stride=2), block)

        self.to_fine = nn.Sequential(_conv_unit(3, 16, 3, stride=2), halving(16, 1), halving(32, 2))
        self.to_middle = halving(64, 2)
        self.to_coarse = nn.Sequential(halving(128, 1), _conv_unit(256, 128))
        self.merge_pyramid = _conv_unit(4 * 128, 256)
        self.top_down_middle = _CrossStageBlock(256 + 128, 128)
        self.top_down_fine = _CrossStageBlock(128 + 64, 64)
        self.shrink_fine = _conv_unit(64, 64, 3, stride=2)
        self.bottom_up_middle = _CrossStageBlock(64 + 128, 128)
        self.shrink_middle = _conv_unit(128, 128, 3, stride=2)
        self.bottom_up_coarse = _CrossStageBlock(128 + 256, 256)
        self.enlarge = nn.Upsample(scale_factor=2)
        self.head = _DetectionHead(self.SIDE, widths=(64, 128, 256), strides=(8, 16, 32))

    def forward(self, image: Tensor) -> Tensor:
        fine = self.to_fine(image)
        middle = self.to_middle(fine)
        pyramid = [self.to_coarse(middle)]
        while len(pyramid) < 4:
            pyramid.append(functional.max_pool2d(pyramid[-1], 5, stride=1, padding=2))
        coarse = self.merge_pyramid(_concat(*pyramid))
        middle = self.top_down_middle(_concat(self.enlarge(coarse), middle))
        fine = self.top_down_fine(_concat(self.enlarge(middle), fine))
        middle = self.bottom_up_middle(_concat(self.shrink_fine(fine), middle))
        coarse = self.bottom_up_coarse(_concat(self.shrink_middle(middle), coarse))
        return self.head(fine, middle, coarse)


class UNet(nn.Module):
    """Segments into two classes. It has group norms, and enlarges in each of three usual ways."""

    def __init__(self) -> None:
        super().__init__()

        def block(ins: int, outs: int) -> nn.Sequential:
            layers = nn.Sequential()
            for width in ins, outs:
                layers.extend([nn.Conv2d(width, outs, 3, padding=1), nn.GroupNorm(8, outs)])
                layers.append(nn.SiLU())
            return layers

        self.encoders = nn.ModuleList(block(*pair) for pair in pairwise((3, 32, 64, 128, 256)))
        self.enlargers = nn.ModuleList(
            [
                nn.ConvTranspose2d(256, 128, 2, stride=2),
                nn.ConvTranspose2d(128, 64, 4, stride=2, padding=1),
                nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(64, 32, 1)),
            ]
        )
        self.decoders = nn.ModuleList(block(2 * width, width) for width in (128, 64, 32))
        self.classify = nn.Conv2d(32, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skipped = []
        for encoder in self.encoders[:-1]:
            skipped.append(encoder(x))
            x = functional.max_pool2d(skipped[-1], 2)
        x = self.encoders[-1](x)
        for enlarger, decoder in zip(self.enlargers, self.decoders, strict=True):
            x = decoder(_concat(enlarger(x), skipped.pop()))
        return self.classify(x)


class Dlrm(nn.Module):
    """A recommender: the dot products of all pairs of embedded features, between two MLPs."""

    DENSE, SPARSE, WIDTH = 13, 26, 32

    def __init__(self) -> None:
        super().__init__()

        def mlp(*widths: int) -> nn.Sequential:
            layers = nn.Sequential()
            for ins, outs in pairwise(widths):
                layers.extend([nn.Linear(ins, outs), nn.ReLU()])
            return layers

        features = self.SPARSE + 1
        rows, columns = torch.tril_indices(features, features, offset=-1)
        self.register_buffer("below_diagonal", rows * features + columns)
        self.tables = nn.ModuleList(nn.Embedding(10_000, self.WIDTH) for _ in range(self.SPARSE))
        for table in self.tables:
            nn.init.normal_(table.weight, std=0.1)
        self.embed_dense = mlp(self.DENSE, 512, 256, self.WIDTH)
        self.predict = mlp(self.WIDTH + len(rows), 512, 256)
        self.predict.extend([nn.Linear(256, 1), nn.Sigmoid()])

    def forward(self, dense: Tensor, sparse_ids: Tensor) -> Tensor:
        embedded = [self.embed_dense(dense)]
        embedded += [table(sparse_ids[:, column]) for column, table in enumerate(self.tables)]
        features = torch.stack(embedded, dim=1)
        products = (features @ features.transpose(1, 2)).flatten(1)
        return self.predict(_concat(embedded[0], products.index_select(1, self.below_diagonal)))


class HiddenStates(nn.Module):
    """A text encoder of the transformers package, with one float32 tensor as its result."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.encoder(input_ids=input_ids, attention_mask=attention_mask)
        return states.last_hidden_state.float()
