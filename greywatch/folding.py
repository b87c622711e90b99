"""A trained VGG16 in its quickest form: the same function with its constants worked out. Needs PyTorch."""

import copy
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from greywatch.networks import SmallConvolution, Vgg16, as_maps, flattened, scaled

HALVINGS = 32  # five poolings divide an image's side by this


def for_serving(network: Vgg16) -> nn.Module:
    network.eval()
    first = network.features[0]
    if isinstance(first, SmallConvolution):
        return Unrolled(network)
    return _without_spreading(network) if getattr(first, "size", None) == HALVINGS else network


def _without_spreading(network: Vgg16) -> Vgg16:
    """torchvision spreads the last map to 7x7. Here that map is one pixel, so 49 weights act as one."""
    first = network.classifier[0]
    assert isinstance(first, nn.Linear)
    folded = copy.deepcopy(network)
    del folded.features[-1]
    folded.classifier[0] = _linear(first.weight.unflatten(1, (-1, 49)).sum(dim=2), first.bias)
    return folded


class Unrolled(nn.Module):
    """A trained VGG16 on a small image as plain matrix products, with its normalisation folded in."""

    def __init__(self, network: Vgg16) -> None:
        super().__init__()
        dense = (layer for layer in network.classifier if not isinstance(layer, nn.Dropout))
        self.layers = nn.Sequential(*_unrolled_features(network), *dense)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.layers(scaled(images.flatten(1)))
        return logits

    def matrices(self) -> Iterator[Tensor]:
        """Each layer as [corner of its pooling, output, input], with the bias as one more input."""
        for layer in self.layers:
            corners = layer.corners if isinstance(layer, Pooled) else [layer]
            if matrices := [_with_bias(corner) for corner in corners if isinstance(corner, nn.Linear)]:
                yield torch.stack(matrices)


def _with_bias(layer: nn.Linear) -> Tensor:
    return torch.cat([layer.weight, layer.bias[:, None]], dim=1).detach()


class Pooled(nn.Module):
    """A convolution and the 2x2 max pooling after it: one product for each corner of the windows."""

    def __init__(self, whole: nn.Linear, side: int) -> None:
        super().__init__()
        units = torch.arange(whole.out_features).view(side, side, -1)
        near = torch.arange(0, side, 2)
        ends = (near, (near + 1).clamp(max=side - 1))
        corners = (units[rows][:, columns].flatten() for rows in ends for columns in ends)
        self.corners = nn.ModuleList(_linear(whole.weight[kept], whole.bias[kept]) for kept in corners)

    def forward(self, flat: Tensor) -> Tensor:
        a, b, c, d = (corner(flat) for corner in self.corners)
        return torch.maximum(torch.maximum(a, b), torch.maximum(c, d))


def _unrolled_features(network: Vgg16) -> Iterator[nn.Module]:
    layers = list(network.features)
    for place, layer in enumerate(layers):
        if isinstance(layer, SmallConvolution):
            linear = _as_linear(network.features[place : place + 2], layer)
            pooled = any(isinstance(later, nn.MaxPool2d) for later in layers[place + 3 : place + 4])
            yield Pooled(linear, layer.side) if pooled else linear
            yield nn.ReLU()


@torch.no_grad()
def _as_linear(affine: Callable[[Tensor], Tensor], convolution: SmallConvolution) -> nn.Linear:
    """Reads the matrix of an affine function off its answers to zero and to each unit input."""
    inputs = convolution.side**2 * convolution.weight.shape[1]
    probes = torch.cat([torch.zeros(1, inputs), torch.eye(inputs)]).to(convolution.weight)
    answers = flattened(affine(as_maps(probes, convolution.side)))
    return _linear((answers[1:] - answers[0]).T, answers[0])


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = nn.Parameter(weight.detach().contiguous()), nn.Parameter(bias.detach().clone())
    return layer


class Probabilities(nn.Module):
    """What the runtimes run: bytes in, a probability per class out."""

    def __init__(self, network: nn.Module, precision: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.network = network.to(precision)
        self.precision = precision

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(images.to(self.precision))
        return logits.float().softmax(dim=1)
