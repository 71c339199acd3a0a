"""A small encoder, its augmentations, and the SimCLR and VICReg losses."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

N_FEATURES = 128


def make_encoder() -> nn.Module:
    layers: list[nn.Module] = []
    for n_in, n_out, stride in [(3, 16, 2), (16, 32, 1), (32, 64, 2), (64, N_FEATURES, 2)]:
        convolution = nn.Conv2d(n_in, n_out, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(n_out), nn.ReLU(inplace=True)]
    encoder = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return encoder.to(memory_format=torch.channels_last)


def make_projector() -> nn.Module:
    return nn.Sequential(
        nn.Linear(N_FEATURES, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, 128)
    )


def augment(images: Tensor) -> Tensor:
    """Return a random view of each image that keeps all four of its labels.

    The usual strong crops, hue shifts and greyscale would tell the encoder to drop size and colour,
    and an axis for a dropped factor is only noise.
    """
    n = len(images)

    def within(limit: float, *shape: int) -> Tensor:
        return limit * (2 * torch.rand(n, *shape) - 1)

    angle, zoom, flip = within(0.3), 1 + within(0.1), within(1).sign()
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    maps = torch.stack([flip * cos, -sin, within(0.25), flip * sin, cos, within(0.25)], dim=1)
    grid = F.affine_grid(maps.view(n, 2, 3), list(images.shape), align_corners=False)
    views = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    contrast, brightness, tint = (
        1 + within(0.3, 1, 1, 1),
        within(0.15, 1, 1, 1),
        within(0.08, 3, 1, 1),
    )
    views = contrast * (views - 0.5) + 0.5 + brightness + tint + within(0.05, *views.shape[1:])
    return views.clamp(0, 1)


def simclr_loss(first: Tensor, second: Tensor, temperature: float = 0.2) -> Tensor:
    """Return the normalised, temperature-scaled cross entropy of Chen et al. (2020)."""
    z = F.normalize(torch.cat([first, second]))
    logits = (z @ z.T / temperature).fill_diagonal_(-torch.inf)
    return F.cross_entropy(logits, torch.arange(len(z)).roll(len(first)))


def vicreg_loss(first: Tensor, second: Tensor) -> Tensor:
    """Return the loss of Bardes et al. (2022), with weights 25, 25 and 1."""
    loss = 25 * F.mse_loss(first, second)
    for z in (first, second):
        covariance = z.T.cov()
        variances = covariance.diagonal()
        loss = loss + 25 * F.relu(1 - (variances + 1e-4).sqrt()).mean() / 2
        loss = loss + (covariance - variances.diag()).square().sum() / len(variances)
    return loss


LOSSES = {"SimCLR": simclr_loss, "VICReg": vicreg_loss}
