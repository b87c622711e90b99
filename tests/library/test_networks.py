import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional

from greywatch.bundle import Architecture
from greywatch.folding import for_serving
from greywatch.networks import ChannelNorm, SmallConvolution, Vgg16

NARROW = Architecture("narrow", (4, 6, 8, 8, 8), 8, 0.5)


@pytest.mark.parametrize("side", [1, 2, 3, 4, 5])
def test_a_small_convolution_is_pytorchs_padded_3x3(side):
    torch.manual_seed(0)
    layer, maps = SmallConvolution(3, 5, side), torch.randn(7, 3, side, side)
    kernel = (
        layer.weight.view(5, 3, 3, 3)
        if side > 1
        else functional.pad(layer.weight[..., None], (1, 1, 1, 1), value=9)
    )
    torch.testing.assert_close(layer(maps), functional.conv2d(maps, kernel, padding=1))


def test_channel_norm_is_pytorchs_batch_norm():
    maps = torch.randn(6, 4, 3, 3)
    torch.testing.assert_close(ChannelNorm(4)(maps), nn.BatchNorm2d(4)(maps))


@pytest.mark.parametrize("side", [4, 5, 6, 40])
def test_it_has_13_convolutions_and_3_dense_layers_and_serves_the_same_function(side):
    torch.manual_seed(0)
    network, images = Vgg16(NARROW, side, 5), torch.rand(9, side, side, 3) * 255
    layers = list(network.modules())
    assert sum(isinstance(layer, SmallConvolution | nn.Conv2d) for layer in layers) == 13
    assert sum(isinstance(layer, nn.Linear) for layer in layers) == 3
    for _ in range(30):  # gives the normalisation real statistics to fold
        network(images)
    torch.testing.assert_close(for_serving(network)(images), network.eval()(images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pixels", [32, 224])
def test_the_full_size_has_torchvisions_own_layers(pixels):
    with torch.device("meta"):
        ours = Vgg16(Architecture("full", (64, 128, 256, 512, 512), 4096, 0.5, pixels), 4, 5)
        theirs = torchvision.models.vgg16(num_classes=5)
        assert ours(torch.zeros(2, 4, 4, 3)).shape == (2, 5)
        assert ours.features[0](torch.zeros(2, 3, 4, 4)).shape == (2, 3, pixels, pixels)
    assert [p.shape for p in ours.parameters()] == [p.shape for p in theirs.parameters()]


def test_the_full_size_serves_the_same_function_with_a_49th_of_the_first_dense_layer():
    torch.manual_seed(0)
    network, images = Vgg16(Architecture("full", (), 4096, 0.5, 32), 4, 5), torch.rand(3, 4, 4, 3) * 255
    served = for_serving(network)
    assert served.classifier[0].weight.shape == (4096, 512)
    with torch.no_grad():
        torch.testing.assert_close(served(images), network(images), atol=1e-5, rtol=1e-4)
