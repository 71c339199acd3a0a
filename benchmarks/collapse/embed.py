"""Embed a folder of images with DINOv2, or a file of texts with MiniLM, to an .npz of X and y.

python benchmarks/collapse/embed.py FOLDER_OR_FILE [--output FOLDER]

A folder has one subfolder for each class. Its images are cut to their central square. A file has a
label, a tab and a text on each line, and texts are cut at 256 tokens. For a header, pass
--skip-lines 1. For text that is not UTF-8 or UTF-16, pass --encoding.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from labelled_images import list_images, read_image
from labelled_texts import read_texts
from numpy.typing import NDArray

PATCH = 14


def embed(args: argparse.Namespace) -> tuple[NDArray[np.float32], list[str]]:
    is_folder = args.source.is_dir()
    if is_folder:
        items, labels = list_images(args.source)
    else:
        items, labels = read_texts(args.source, args.encoding, args.skip_lines)
    if len(set(labels)) < 2:
        raise ValueError(f"{args.source} has one class, {labels[0]!r}, and at least 2 are needed.")
    # Imported late, so that a bad file is refused without the wait for torch.
    from pretrained import embed_images, embed_texts

    X = embed_images(map(read_image, items), args.side)[-1] if is_folder else embed_texts(items)
    return X, labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "source",
        type=Path,
        help="a folder with one subfolder a class, or lines of label, tab, text",
    )
    parser.add_argument(
        "--side", type=int, default=224, help="of the square that images are cut to"
    )
    parser.add_argument("--encoding", help="of the texts; UTF-8 or marked UTF-16 by default")
    parser.add_argument("--skip-lines", type=int, default=0, help="lines above the first text")
    parser.add_argument("--output", type=Path, default=Path("build/figures"))
    args = parser.parse_args()
    if args.side < PATCH or args.side % PATCH:
        parser.error(f"--side must be a positive multiple of {PATCH}, the size of a patch.")
    if args.skip_lines < 0:
        parser.error("--skip-lines must not be negative.")
    path = args.output / f"{args.source.resolve().stem}.npz"
    try:
        args.output.mkdir(parents=True, exist_ok=True)
        X, labels = embed(args)
        np.savez(path, X=X, y=labels)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    print(f"Wrote {path}: {len(X)} rows, {X.shape[1]} features, {len(set(labels))} classes")


if __name__ == "__main__":
    main()
