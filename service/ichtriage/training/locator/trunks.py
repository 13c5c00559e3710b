"""The locator's two ImageNet trunks, cut at stride 16. Parts keep their published names."""

from collections.abc import Iterator
from typing import ClassVar

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from ichtriage.errors import IchtriageError

SKIPPED_BLOCK_SHARE = 0.1


class Trunk(nn.Module):
    """Gives features at strides 4, 8 and 16."""

    WEIGHTS: ClassVar[str]
    TERMS: ClassVar[str]
    CHANNELS: ClassVar[tuple[int, int, int]]
    RATE: ClassVar[float]
    """Its peak step size."""

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        """Those that learn at `RATE`. The rest start from nothing, and learn faster."""
        return self.parameters()

    def load_pretrained(self) -> None:
        state = published_weights(self.WEIGHTS)
        self.load_state_dict({name: state[name] for name in self.state_dict()})


def published_weights(repository: str) -> dict[str, Tensor]:
    try:
        return load_file(hf_hub_download(repository, "model.safetensors"))
    except OSError as error:
        raise IchtriageError(
            f"cannot download {repository}; start from a bundle instead, with --from"
        ) from error


def normed(inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    padding = dilation * (kernel // 2)
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        self.downsample = normed(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(torch.relu_(self.bn1(self.conv1(x)))))
        return torch.relu_(change + self.downsample(x))


class ResNet18(Trunk):
    WEIGHTS = "timm/resnet18.tv_in1k"
    TERMS = "BSD-3-Clause (torchvision's ResNet-18, trained on ImageNet-1k)"
    CHANNELS = (64, 128, 256)
    RATE = 6e-4

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_Residual(64, 64), _Residual(64, 64))
        self.layer2 = nn.Sequential(_Residual(64, 128), _Residual(128, 128))
        self.layer3 = nn.Sequential(_Residual(128, 256), _Residual(256, 256))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        at4 = self.layer1(F.max_pool2d(torch.relu_(self.bn1(self.conv1(x))), 3, 2, 1))
        at8 = self.layer2(at4)
        return at4, at8, self.layer3(at8)


class _Depthwise(nn.Conv2d):
    """On a CPU, the 5 x 5 kernels stay as they are, and a stride is taken afterwards.

    A CPU has no fast code for either gradient, and they would double a step.
    """

    def __init__(self, channels: int, kernel: int, stride: int) -> None:
        super().__init__(
            channels, channels, kernel, stride, kernel // 2, groups=channels, bias=False
        )

    def forward(self, x: Tensor) -> Tensor:
        if x.device.type != "cpu" or not torch.is_grad_enabled():
            return super().forward(x)
        weight = self.weight if self.kernel_size == (3, 3) else self.weight.detach()
        unstrided = F.conv2d(x, weight, None, 1, self.padding, 1, self.groups)
        return unstrided if self.stride == (1, 1) else F.avg_pool2d(unstrided, 1, 2)


class _Excitation(nn.Module):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(channels, squeezed, 1)
        self.conv_expand = nn.Conv2d(squeezed, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        # The same mean. The first is far quicker to differentiate; only the second exports.
        quick = torch.is_grad_enabled()
        mean = F.avg_pool2d(x, x.shape[2:]) if quick else F.adaptive_avg_pool2d(x, 1)
        return x * torch.sigmoid(self.conv_expand(F.silu(self.conv_reduce(mean))))


class _Separable(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv_dw, self.bn1 = _Depthwise(inputs, 3, 1), nn.BatchNorm2d(inputs)
        self.se = _Excitation(inputs, inputs // 4)
        self.conv_pw, self.bn2 = nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        changed: Tensor = self.bn2(self.conv_pw(self.se(F.silu(self.bn1(self.conv_dw(x))))))
        return changed


class _Inverted(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        wide = 6 * inputs
        self.conv_pw, self.bn1 = nn.Conv2d(inputs, wide, 1, bias=False), nn.BatchNorm2d(wide)
        self.conv_dw, self.bn2 = _Depthwise(wide, kernel, stride), nn.BatchNorm2d(wide)
        self.se = _Excitation(wide, inputs // 4)
        self.conv_pwl, self.bn3 = nn.Conv2d(wide, outputs, 1, bias=False), nn.BatchNorm2d(outputs)
        self._is_residual = inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        wide = F.silu(self.bn2(self.conv_dw(F.silu(self.bn1(self.conv_pw(x))))))
        change: Tensor = self.bn3(self.conv_pwl(self.se(wide)))
        if not self._is_residual:
            return change
        if self.training:
            change = change * F.dropout(x.new_ones(len(x), 1, 1, 1), SKIPPED_BLOCK_SHARE)
        return x + change


def _stage(inputs: int, outputs: int, *, kernel: int, stride: int, blocks: int) -> nn.Module:
    rest = (_Inverted(outputs, outputs, kernel, 1) for _ in range(blocks - 1))
    return nn.Sequential(_Inverted(inputs, outputs, kernel, stride), *rest)


class EfficientNetB0(Trunk):
    WEIGHTS = "timm/efficientnet_b0.ra_in1k"
    TERMS = "Apache-2.0 (timm's EfficientNet-B0, trained on ImageNet-1k)"
    CHANNELS = (24, 40, 112)
    RATE = 1.1e-3

    def __init__(self) -> None:
        super().__init__()
        self.conv_stem, self.bn1 = nn.Conv2d(3, 32, 3, 2, 1, bias=False), nn.BatchNorm2d(32)
        self.blocks = nn.Sequential(
            nn.Sequential(_Separable(32, 16)),
            _stage(16, 24, kernel=3, stride=2, blocks=2),
            _stage(24, 40, kernel=5, stride=2, blocks=2),
            _stage(40, 80, kernel=3, stride=2, blocks=3),
            _stage(80, 112, kernel=5, stride=1, blocks=3),
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        at4 = self.blocks[:2](F.silu(self.bn1(self.conv_stem(x))))
        at8 = self.blocks[2](at4)
        return at4, at8, self.blocks[3:](at8)
