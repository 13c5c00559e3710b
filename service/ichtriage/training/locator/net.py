"""A network of the locator: an ImageNet trunk and a small feature pyramid."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ichtriage.subtypes import Subtype
from ichtriage.training.locator.trunks import Trunk, normed


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0)


def pooled_subtypes(blood: Tensor, subtypes: Tensor) -> Tensor:
    """Each slab's subtype logits, averaged over where its blood is."""
    attention = F.avg_pool2d(blood.detach().sigmoid() ** 2, 4) + 1e-8
    return (subtypes * attention).sum(dim=(2, 3)) / attention.sum(dim=(2, 3))


class LocatorNet(nn.Module):
    """From (below, this, above) slabs of 0 to 100 HU, scaled to 0..1, to two maps of logits."""

    def __init__(self, trunk: Trunk) -> None:
        super().__init__()
        self.trunk = trunk
        at4, at8, at16 = trunk.CHANNELS
        self.lateral4, self.lateral8 = normed(at4, 32, 1), normed(at8, 64, 1)
        self.lateral16, self.context = normed(at16, 64, 1), normed(64, 64, 3, dilation=3)
        self.mix8, self.mix4 = normed(64, 32, 3), normed(32, 32, 3)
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


class HalfSizeNet(LocatorNet):
    """The same network on slabs of half the size, which takes a quarter of the time."""

    def forward(self, slabs: Tensor) -> tuple[Tensor, Tensor]:
        rows, columns = slabs.shape[2:]
        # Serving crops a slab to whole cells of 16 pixels, and at half size it takes pairs of them.
        padded = F.pad(slabs, (0, 16, 0, 16))[
            ..., : (rows + 16) // 32 * 32, : (columns + 16) // 32 * 32
        ]
        blood, subtypes = super().forward(F.avg_pool2d(padded, 2))
        blood = F.interpolate(blood, scale_factor=2.0, mode="bilinear")[
            ..., : rows // 2, : columns // 2
        ]
        return blood, _doubled(subtypes)[..., : rows // 8, : columns // 8]
