"""VGG16: 13 convolutions in 5 pooled blocks, then 3 dense layers. Needs PyTorch."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from greywatch.bundle import Architecture
from greywatch.encoding import GREY, PIXEL_SCALE

BLOCK_DEPTHS = (2, 2, 3, 3, 3)

# Up to this side a convolution is quicker as one dense matrix over the whole map.
SMALL_SIDE = 5


@cache
def _taps(side: int) -> Tensor:
    """[output pixel, input pixel, tap]: 1 where that tap of a padded 3x3 kernel joins the two."""
    basis = torch.eye(side * side).view(-1, 1, side, side)
    joined = functional.conv2d(basis, torch.eye(9).view(9, 1, 3, 3), padding=1)
    return joined.flatten(2).permute(2, 0, 1).contiguous()


def flattened(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(1)


def as_maps(flat: Tensor, side: int) -> Tensor:
    return flat.view(len(flat), side, side, -1).permute(0, 3, 1, 2)


class SmallConvolution(nn.Module):
    """A padded 3x3 convolution on a small map. A 1x1 map meets only the centre tap, so only it is kept."""

    taps: Tensor

    def __init__(self, inputs: int, outputs: int, side: int) -> None:
        super().__init__()
        self.side = side
        taps = _taps(side) if side > 1 else torch.ones(1, 1, 1)
        self.register_buffer("taps", taps.clone(), persistent=False)
        fan_in = inputs * float(taps.sum()) / side**2
        weight = torch.randn(outputs, inputs, taps.shape[2]) * (2 / fan_in) ** 0.5
        if side == 1 and inputs == outputs:  # start near the identity, or 16 narrow layers lose the signal
            weight = 0.3 * weight + torch.eye(outputs)[:, :, None]
        self.weight = nn.Parameter(weight)

    def forward(self, maps: Tensor) -> Tensor:
        if self.side == 1:
            matrix = self.weight[:, :, 0]
        else:
            matrix = torch.einsum("abt,oit->aobi", self.taps, self.weight).flatten(2).flatten(0, 1)
        return as_maps(functional.linear(flattened(maps), matrix), self.side)


class ChannelNorm(nn.BatchNorm1d):
    """Batch normalisation over channels-last maps, several times quicker than BatchNorm2d on tiny ones."""

    def forward(self, input: Tensor) -> Tensor:
        rows = super().forward(input.permute(0, 2, 3, 1).flatten(0, 2))
        return rows.view(-1, *input.shape[2:], input.shape[1]).permute(0, 3, 1, 2)


def _narrow_features(widths: tuple[int, ...], side: int) -> tuple[nn.Sequential, int]:
    layers: list[nn.Module] = []
    channels = 3
    for width, depth in zip(widths, BLOCK_DEPTHS, strict=True):
        for _ in range(depth):
            if side <= SMALL_SIDE:
                layers.append(SmallConvolution(channels, width, side))
            else:
                layers.append(nn.Conv2d(channels, width, 3, padding=1, bias=False))
            layers += [ChannelNorm(width), nn.ReLU(inplace=True)]
            channels = width
        if side > 1:  # pooling a single pixel changes nothing
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
            side = (side + 1) // 2
    return nn.Sequential(*layers), channels * side * side


class Vgg16(nn.Module):
    """Takes [record, row, column, RGB] images with values from 0 to 255 and gives a logit per class."""

    def __init__(self, architecture: Architecture, side: int, classes: int) -> None:
        super().__init__()
        self.side = side
        dense, dropout = architecture.dense, architecture.dropout
        if architecture.pixels:
            from torchvision.models import vgg16

            full = vgg16(weights=None, num_classes=classes, dropout=dropout)
            self.features = nn.Sequential(nn.Upsample(architecture.pixels), full.features, full.avgpool)
            self.classifier: nn.Sequential = full.classifier
            return
        self.features, width = _narrow_features(architecture.widths, side)
        self.classifier = nn.Sequential(
            *(nn.Linear(width, dense), nn.ReLU(inplace=True), nn.Dropout(dropout)),
            *(nn.Linear(dense, dense), nn.ReLU(inplace=True), nn.Dropout(dropout)),
            nn.Linear(dense, classes),
        )

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.features(scaled(images).permute(0, 3, 1, 2)).flatten(1))
        return logits


def scaled(images: Tensor) -> Tensor:
    return (images - GREY) / PIXEL_SCALE
