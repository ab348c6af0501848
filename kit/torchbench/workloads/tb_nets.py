"""The two architectures that no library ships: DCGAN and a bilinear U-Net."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional

LATENT = 100


def discriminator() -> nn.Module:
    """Return the network that scores 3x64x64 images."""
    layers = [nn.Conv2d(3, 64, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True)]
    for width in (128, 256, 512):
        layers.append(nn.Conv2d(width // 2, width, 4, 2, 1, bias=False))
        layers += [nn.BatchNorm2d(width), nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(512, 1, 4, bias=False), nn.Sigmoid())


def generator() -> nn.Module:
    """Return the network that turns LATENTx1x1 noise into 3x64x64 images."""
    layers = [nn.ConvTranspose2d(LATENT, 512, 4, bias=False)]
    for width, narrower in ((512, 256), (256, 128), (128, 64), (64, 3)):
        layers += [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        layers.append(nn.ConvTranspose2d(width, narrower, 4, 2, 1, bias=False))
    return nn.Sequential(*layers, nn.Tanh())


def _stage(first: int, middle: int, last: int) -> nn.Module:
    layers = []
    for before, after in ((first, middle), (middle, last)):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """Scores two classes for each pixel of an RGB image."""

    def __init__(self) -> None:
        super().__init__()
        down = ((3, 64), (64, 128), (128, 256), (256, 512), (512, 512))
        up = ((1024, 256), (512, 128), (256, 64), (128, 64))
        self.down = nn.ModuleList(_stage(before, after, after) for before, after in down)
        self.up = nn.ModuleList(_stage(before, before // 2, after) for before, after in up)
        self.head = nn.Conv2d(64, 2, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        skips = [self.down[0](images)]
        for stage in self.down[1:]:
            skips.append(stage(functional.max_pool2d(skips[-1], 2)))
        x = skips[-1]
        for stage, skip in zip(self.up, skips[-2::-1]):
            x = functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
            # Pooling drops an odd row or column.
            x = functional.pad(x, (0, skip.shape[3] - x.shape[3], 0, skip.shape[2] - x.shape[2]))
            x = stage(torch.cat((skip, x), dim=1))
        return self.head(x)
