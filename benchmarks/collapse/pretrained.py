"""Embeddings from two small pretrained encoders."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from transformers import AutoModel, AutoTokenizer

IMAGE_MODEL = "facebook/dinov2-small"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
IMAGENET_MEAN, IMAGENET_STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
MAX_TOKENS = 256

T = TypeVar("T")


@torch.inference_mode()
def embed_images(images: Iterable[Image.Image], side: int) -> NDArray[np.float32]:
    """Return the class token after each block, (n_blocks, n, d); the last is the model's output."""
    model, parts = AutoModel.from_pretrained(IMAGE_MODEL), []
    squares = (ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC) for image in images)
    for batch in _batches(squares, 16):
        pixels = (np.array(batch, np.float32) / 255 - IMAGENET_MEAN) / IMAGENET_STD
        output = model(torch.from_numpy(pixels).permute(0, 3, 1, 2), output_hidden_states=True)
        inner = [model.layernorm(states[:, 0]) for states in output.hidden_states[1:-1]]
        parts.append(torch.stack([*inner, output.pooler_output]))
    return torch.cat(parts, dim=1).numpy()


@torch.inference_mode()
def embed_texts(texts: Iterable[str]) -> NDArray[np.float32]:
    """Return the mean of each text's tokens at unit length, as the model was trained."""
    tokenizer = AutoTokenizer.from_pretrained(TEXT_MODEL)
    model, parts = AutoModel.from_pretrained(TEXT_MODEL), []
    for batch in _batches(texts, 64):
        tokens = tokenizer(
            batch, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
        )
        states = model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
        parts.append(torch.nn.functional.normalize(states.sum(dim=1)))
    return torch.cat(parts).numpy()


def _batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
