"""The workloads that speed.py times, and their data."""

from __future__ import annotations

import gzip
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

Array = Any
CLASSES = 10
SIDE = 28
TABLE_FEATURES = 37


@dataclass(frozen=True)
class Workload:
    name: str
    data: str  # "mnist", "fashion", "dense" or "table".
    widths: tuple[int, ...]  # Hidden layers' widths, or the filters of pooled 3x3 convolutions.
    batch: int
    steps: int
    convolutional: bool = False
    activation: str = "relu"
    optimizer: str = "adam"  # Or "sgd", with momentum 0.9.
    lr: float = 1e-3

    @property
    def inputs(self) -> int:
        return TABLE_FEATURES if self.data == "table" else SIDE * SIDE

    @property
    def features(self) -> int:
        """The inputs of the last layer."""
        pixels = (SIDE >> len(self.widths)) ** 2 if self.convolutional else 1
        return self.widths[-1] * pixels

    @property
    def spec(self) -> str:
        if self.convolutional:
            layers = [f"conv:{width},{self.activation},maxpool" for width in self.widths]
            layers.append("flatten")
        else:
            layers = [f"linear:{width},{self.activation}" for width in self.widths]
        return ",".join([*layers, f"linear:{CLASSES}"])

    @property
    def flops(self) -> int:
        """Counts a step's matmuls, with no zeros skipped. The first layer has no input gradient."""
        if self.convolutional:
            pairs = enumerate(zip((1, *self.widths), self.widths))
            layers = [9 * a * b * (SIDE >> depth) ** 2 for depth, (a, b) in pairs]
        else:
            layers = [a * b for a, b in zip((self.inputs, *self.widths), self.widths)]
        layers.append(self.features * CLASSES)
        return 2 * self.batch * (3 * sum(layers) - layers[0])


def dense(workload: Workload, steps: int) -> Workload:
    """The same sizes with no zeros to skip."""
    name = f"{workload.name}-dense"
    return replace(workload, name=name, data="dense", activation="tanh", steps=steps)


TINY = Workload("tiny", "mnist", (128,), 32, 3750, optimizer="sgd", lr=0.01)
MLP = Workload("mlp", "mnist", (256,), 128, 2340)
WIDE = Workload("wide", "mnist", (1024, 1024), 256, 234)
CNN = Workload("cnn", "mnist", (16, 32), 128, 468, convolutional=True)
WORKLOADS = {
    workload.name: workload
    for workload in (
        TINY,
        MLP,
        replace(MLP, name="mlp-fashion", data="fashion"),
        WIDE,
        CNN,
        dense(TINY, 1875),
        dense(MLP, 936),
        dense(WIDE, 100),
        dense(CNN, 100),
        Workload("odd-sizes", "mnist", (250,), 100, 1200),
        Workload("table-37", "table", (64, 64), 128, 2340),
        replace(MLP, name="batch-1", batch=1, steps=3000),
        replace(MLP, name="batch-4096", batch=4096, steps=56),
    )
}


def read_idx(folder: Path, name: str, header: int) -> Array:
    for path in (folder / name, folder / f"{name}.gz"):
        if path.exists():
            data = path.read_bytes()
            data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
            return np.frombuffer(data, np.uint8, offset=header)
    raise SystemExit(f"{folder} has neither {name} nor {name}.gz")


def read_images(folder: Path) -> dict[str, Array]:
    arrays = {}
    for split, prefix in (("train", "train"), ("test", "t10k")):
        pixels = read_idx(folder, f"{prefix}-images-idx3-ubyte", 16)
        arrays[f"x_{split}"] = pixels.reshape(-1, SIDE, SIDE).astype(np.float32) / 255
        arrays[f"y_{split}"] = read_idx(folder, f"{prefix}-labels-idx1-ubyte", 8).astype(np.int32)
    return arrays


def load(folder: Path) -> dict[str, Array]:
    """Gives x_train, y_train, x_test and y_test, from IDX files or from those that save() wrote."""
    if not (folder / "x_train.npy").exists():
        return read_images(folder)
    return {path.stem: np.load(path) for path in folder.glob("*.npy")}


def save(folder: Path, **arrays: Array) -> None:
    folder.mkdir()
    for name, array in arrays.items():
        np.save(folder / name, array)


def write_dense(mnist: Path, path: Path) -> None:
    """MNIST as standardised floats, none of which is zero."""
    arrays = read_images(mnist)
    mean, deviation = arrays["x_train"].mean(), arrays["x_train"].std()
    for name in ("x_train", "x_test"):
        arrays[name] = (arrays[name] - mean) / deviation
    save(path, **arrays)


def write_table(path: Path) -> None:
    """Normal features, labelled by a random network."""
    random = np.random.default_rng(0)
    x = random.standard_normal((70000, TABLE_FEATURES), dtype=np.float32)
    hidden = np.tanh(x @ random.standard_normal((TABLE_FEATURES, 16)) / 4)
    y = (hidden @ random.standard_normal((16, CLASSES))).argmax(1).astype(np.int32)
    save(path, x_train=x[:60000], y_train=y[:60000], x_test=x[60000:], y_test=y[60000:])
