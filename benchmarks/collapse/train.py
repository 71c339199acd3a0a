"""Train an encoder without labels on generated images, and save its embeddings at each epoch.

python benchmarks/collapse/train.py [--losses SimCLR VICReg] [--seeds 0 1 2] [--output FOLDER]

The training and the held-out set each hold 12 images of every combination of colour, shape, size
and background. The augmentations keep all four factors. It takes about 7 minutes on one thread.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from factor_images import FACTORS, full_factorial
from numpy.typing import NDArray
from self_supervised import LOSSES, augment, make_encoder, make_projector
from torch import Tensor, nn

BATCH_SIZE = 128
N_REPEATS = 12


def checkpoints(images: Tensor, loss_name: str, n_epochs: int) -> Iterator[tuple[nn.Module, float]]:
    """Yield the encoder and its mean loss before training and after each epoch."""
    encoder = make_encoder()
    network = nn.Sequential(encoder, make_projector())
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3, weight_decay=0.05)
    n_steps = n_epochs * (len(images) // BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, n_steps, pct_start=0.1)
    # Epoch 0 takes no step. It sets the batch statistics, so a random encoder is fairly scored.
    for epoch in range(n_epochs + 1):
        network.train()
        losses = []
        for batch in torch.randperm(len(images)).view(-1, BATCH_SIZE):
            with torch.set_grad_enabled(epoch > 0):
                views = augment(images[batch.repeat(2)])
                loss = LOSSES[loss_name](*network(views).chunk(2))
            if epoch > 0:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                schedule.step()
            losses.append(loss.item())
        yield encoder.eval(), float(np.mean(losses))


@torch.no_grad()
def embed(encoder: nn.Module, images: Tensor) -> NDArray[np.float16]:
    # Unit length, so that variances compare across epochs.
    features = torch.cat([encoder(batch) for batch in images.split(BATCH_SIZE)])
    return nn.functional.normalize(features).half().numpy()


def run(loss_name: str, seed: int, n_epochs: int, path: Path) -> None:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    (train, labels), (held_out, _) = full_factorial(N_REPEATS, rng), full_factorial(N_REPEATS, rng)
    images = {"train": torch.from_numpy(train), "held_out": torch.from_numpy(held_out)}
    embeddings: dict[str, list[NDArray[np.float16]]] = {split: [] for split in images}
    for epoch, (encoder, loss) in enumerate(checkpoints(images["train"], loss_name, n_epochs)):
        print(f"{loss_name}, seed {seed}, epoch {epoch}: loss {loss:.3f}", flush=True)
        for split in images:
            embeddings[split].append(embed(encoder, images[split]))
    np.savez(path, loss=loss_name, labels=labels, factors=list(FACTORS), **embeddings)
    print(f"Wrote {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--losses", nargs="+", choices=LOSSES, default=list(LOSSES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--output", type=Path, default=Path("build/figures"))
    args = parser.parse_args()
    if args.epochs < 1:
        parser.error("--epochs must be at least 1.")
    args.output.mkdir(parents=True, exist_ok=True)
    for seed in args.seeds:
        for loss_name in args.losses:
            run(loss_name, seed, args.epochs, args.output / f"run_{loss_name.lower()}_{seed}.npz")


if __name__ == "__main__":
    main()
