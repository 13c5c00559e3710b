"""The locator: three stages of ResNet-18 and a small feature pyramid."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from ichtriage.errors import IchtriageError
from ichtriage.inference.subtypes import Subtype

IMAGENET_WEIGHTS = "timm/resnet18.tv_in1k"
IMAGENET_TERMS = "BSD-3-Clause (torchvision's ResNet-18, trained on ImageNet-1k)"


def _normed(
    inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1
) -> nn.Module:
    padding = dilation * (kernel // 2)
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        self.downsample = _normed(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(torch.relu_(self.bn1(self.conv1(x)))))
        return torch.relu_(change + self.downsample(x))


class Trunk(nn.Module):
    """Its parts are named as in the published weights."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256), Block(256, 256))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        at4 = self.layer1(F.max_pool2d(torch.relu_(self.bn1(self.conv1(x))), 3, 2, 1))
        at8 = self.layer2(at4)
        return at4, at8, self.layer3(at8)


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0)


def pooled_subtypes(blood: Tensor, subtypes: Tensor) -> Tensor:
    """Each slab's subtype logits, averaged over where its blood is."""
    attention = F.avg_pool2d(blood.detach().sigmoid() ** 2, 4) + 1e-8
    return (subtypes * attention).sum(dim=(2, 3)) / attention.sum(dim=(2, 3))


class LocatorNet(nn.Module):
    """From (below, this, above) slabs of 0 to 100 HU, scaled to 0..1, to two maps of logits."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk()
        self.lateral4, self.lateral8 = _normed(64, 32, 1), _normed(128, 64, 1)
        self.lateral16, self.context = _normed(256, 64, 1), _normed(64, 64, 3, dilation=3)
        self.mix8, self.mix4 = _normed(64, 32, 3), _normed(32, 32, 3)
        self.blood = nn.Conv2d(32, 4, 1)
        self.subtypes = nn.Conv2d(64, len(Subtype), 1)
        # The four cells that one feature decides begin alike, and begin as "no blood".
        self.blood.weight = nn.Parameter(0.25 * torch.randn(1, 32, 1, 1).repeat(4, 1, 1, 1))
        self.blood.bias = nn.Parameter(-5 - 0.4 * self.blood.weight.detach().sum(dim=(1, 2, 3)))

    def forward(self, slabs: Tensor) -> tuple[Tensor, Tensor]:
        """Blood at stride 2, and each subtype, given that there is blood, at stride 8."""
        at4, at8, at16 = self.trunk(slabs * 5 - 1.8)
        top16 = torch.relu_(self.lateral16(at16))
        top8 = torch.relu_(self.lateral8(at8) + _doubled(top16 + self.context(top16)))
        top4 = torch.relu_(self.lateral4(at4) + _doubled(self.mix8(top8)))
        return F.pixel_shuffle(self.blood(torch.relu_(self.mix4(top4))), 2), self.subtypes(top8)

    def load_imagenet(self) -> None:
        try:
            state = load_file(hf_hub_download(IMAGENET_WEIGHTS, "model.safetensors"))
        except OSError as error:
            raise IchtriageError(
                f"cannot download {IMAGENET_WEIGHTS}; start from a bundle instead, with --from"
            ) from error
        self.trunk.load_state_dict({name: state[name] for name in self.trunk.state_dict()})
