"""Writes pictures into a folder, with what timm's pretrained ResNets make of them.

Usage: timm_reference.py FOLDER SAMPLE, where SAMPLE is the folder of the built-in digits.
"""

from __future__ import annotations

import gzip
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from sklearn.datasets import load_sample_images
from sklearn.linear_model import LogisticRegression

CLASSES, TRAINING_EACH, TEST_EACH = 5, 20, 40


def write_photos(folder: Path) -> list[Path]:
    """Saves scikit-learn's two photographs, and parts of them at other sizes, as JPEG and PNG."""
    temple, flower = (Image.fromarray(pixels) for pixels in load_sample_images().images)
    pictures = [
        temple,
        flower,
        temple.crop((70, 0, 371, 427)).resize((1203, 1709)),
        flower.crop((200, 120, 411, 290)),
        temple.convert("L"),
    ]
    folder.mkdir()
    for number, picture in enumerate(pictures):
        picture.save(folder / f"{number}.jpg", quality=90)
        picture.save(folder / f"{number}.png", compress_level=1)
    return sorted(folder.iterdir())


def write_digits(folder: Path, sample: Path) -> None:
    def read(name: str, header: int) -> Any:
        return np.frombuffer(gzip.decompress((sample / name).read_bytes()), np.uint8, offset=header)

    images = read("test-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    labels = read("test-labels-idx1-ubyte.gz", 8)
    for digit in range(CLASSES):
        for number, image in enumerate(images[labels == digit][: TRAINING_EACH + TEST_EACH]):
            place = folder / ("train" if number < TRAINING_EACH else "test") / str(digit)
            place.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(place / f"{number}.png")


def prepare(network: Any, paths: list[Path]) -> torch.Tensor:
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=network))
    return torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])


def features_and_labels(network: Any, folder: Path) -> tuple[Any, list[str]]:
    paths = sorted(folder.glob("*/*.png"))
    maps = [network.forward_features(batch) for batch in prepare(network, paths).split(16)]
    return torch.cat(maps).mean((2, 3)).numpy(), [path.parent.name for path in paths]


def main(folder: Path, sample: Path) -> None:
    photos = write_photos(folder / "photos")
    write_digits(folder / "digits", sample)
    for name in ("resnet50", "resnet18"):
        hf_hub_download(f"timm/{name}.a1_in1k", "config.json")
        network = timm.create_model(f"{name}.a1_in1k", pretrained=True).eval()
        x = prepare(network, photos)
        logits = network(x)
        np.save(folder / f"{name}-x.npy", x.numpy())
        np.save(folder / f"{name}-logits.npy", logits.numpy())
        np.save(folder / f"{name}-probabilities.npy", logits.softmax(1).numpy())
    regression = LogisticRegression(max_iter=1000)
    regression.fit(*features_and_labels(network, folder / "digits/train"))
    accuracy = regression.score(*features_and_labels(network, folder / "digits/test"))
    (folder / "regression.json").write_text(json.dumps({"accuracy": accuracy}))


if __name__ == "__main__":
    with torch.inference_mode():
        main(Path(sys.argv[1]), Path(sys.argv[2]))
