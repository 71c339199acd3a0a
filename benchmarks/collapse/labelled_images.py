"""Reading a folder of images that has one subfolder a class."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps


def list_images(folder: Path) -> tuple[list[Path], list[str]]:
    """Return the images' paths and labels, and say on standard error what was left out."""
    suffixes = {key for key, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    paths, labels, left_out = [], [], []
    for entry in sorted(folder.iterdir()):
        if _is_hidden(entry, folder):
            continue
        if not entry.is_dir():
            left_out.append(entry)
            continue
        n_before = len(paths)
        for path in sorted(entry.rglob("*")):
            if not path.is_dir() and not _is_hidden(path, folder):
                (paths if path.suffix.lower() in suffixes else left_out).append(path)
        if len(paths) == n_before:
            raise ValueError(f"{entry} has no images in a format that Pillow reads.")
        labels += [entry.name] * (len(paths) - n_before)
    if not paths:
        raise ValueError(f"{folder} must have one subfolder of images for each class.")
    if left_out:
        print(
            f"Left out {len(left_out)} file(s) that are not images in a class's subfolder, such as "
            f"{left_out[0]}.",
            file=sys.stderr,
        )
    return paths, labels


def read_image(path: Path) -> Image.Image:
    """Return an image in RGB as a viewer shows it: upright, and on white where transparent."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as an image: {error}.") from error
    if image.mode in ("I", "F"):
        raise ValueError(f"{path} has 32-bit pixels of unknown range. Save it with 8 or 16 bits.")
    if image.mode.startswith("I;16"):
        # Pillow would clip these at 255 rather than scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _is_hidden(path: Path, folder: Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
