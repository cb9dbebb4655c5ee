#!/usr/bin/env python3
"""Times a ResNet's forward pass on the CPU backend against PyTorch in channels-last form.

The two take turns on the same weights and images, and their logits must agree. Needs a Python with
torch, torchvision and safetensors.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# PyTorch's idle threads would otherwise spin while our pass is timed.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

import torch  # noqa: E402
import torchvision  # noqa: E402
from safetensors.torch import save_file  # noqa: E402

SIDE = 224
CLASSES = 1000
ANE_BATCH = -1
ANE_BACKEND_CPU = 3


class Shape(ctypes.Structure):
    _fields_ = [("rank", ctypes.c_int), ("dims", ctypes.c_int * 7)]


class Config(ctypes.Structure):
    """The first fields of ane_config. The library gives the others their defaults."""

    _fields_ = [
        ("size", ctypes.c_size_t),
        ("seed", ctypes.c_uint64),
        ("context", ctypes.c_void_p),
        ("backend", ctypes.c_int),
        ("weights", ctypes.c_int),
        ("route", ctypes.c_int),
        ("threads", ctypes.c_int),
    ]


class Ours:
    """A session of the shared library, in evaluation mode."""

    def __init__(self, options: argparse.Namespace, batch: int, weights: Path) -> None:
        self.library = ctypes.CDLL(str(next(options.build.resolve().glob("libane_train.[sd]*"))))
        self.library.ane_last_error.restype = ctypes.c_char_p
        self.graph, self.session = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("ane_graph_create", batch, ctypes.byref(self.graph))
        x = self.build("ane_input", b"x", Shape(4, (ANE_BATCH, 3, SIDE, SIDE)))
        logits = self.build("ane_layers", options.model.encode(), x, CLASSES)
        self.build("ane_output", b"output", logits)
        config = Config(ctypes.sizeof(Config), backend=ANE_BACKEND_CPU, threads=options.threads)
        self.call("ane_session_create", self.graph, ctypes.byref(config), ctypes.byref(self.session))
        self.call("ane_session_load", self.session, bytes(weights))
        self.library.ane_session_set_training(self.session, False)

    def call(self, function: str, *arguments: Any) -> None:
        if getattr(self.library, function)(*arguments):
            raise SystemExit(self.library.ane_last_error().decode())

    def build(self, builder: str, *arguments: Any) -> ctypes.c_void_p:
        function = getattr(self.library, builder)
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(self.graph, *arguments))

    def transfer(self, function: str, name: bytes, tensor: torch.Tensor) -> None:
        values, count = ctypes.c_void_p(tensor.data_ptr()), ctypes.c_size_t(tensor.numel())
        self.call(function, self.session, name, values, count)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        logits = torch.empty(len(images), CLASSES)
        self.transfer("ane_session_write", b"x", images)
        self.call("ane_session_forward", self.session, None)
        self.transfer("ane_session_read", b"output", logits)
        return logits

    def close(self) -> None:
        self.library.ane_session_free(self.session)
        self.library.ane_graph_free(self.graph)


def make_network(name: str) -> Any:
    """Returns a network with random weights, whose batch norms all differ from the identity."""
    torch.manual_seed(0)
    network = getattr(torchvision.models, name)()
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.uniform_(0.5, 1.5)
                layer.bias.normal_(0, 0.2)
                layer.momentum = 1
        network(torch.randn(2, 3, SIDE, SIDE))
    return network.eval()


def race(options: argparse.Namespace, network: Any, weights: Path, batch: int) -> list[float]:
    """Returns the median milliseconds for an image, first ours and then PyTorch's."""
    images = torch.randn(batch, 3, SIDE, SIDE)
    channels_last = images.contiguous(memory_format=torch.channels_last)
    ours = Ours(options, batch, weights)
    passes: list[Callable[[], Any]] = [lambda: ours.forward(images), lambda: network(channels_last)]
    actual, expected = (forward() for forward in passes)
    error = float((actual - expected).norm() / expected.norm())
    if not error < 1e-3:
        raise SystemExit(f"the logits differ by {error:.1e} of their norm")
    clock = time.process_time if options.cpu_time else time.perf_counter
    seconds: list[list[float]] = [[], []]
    for _ in range(options.rounds):
        for forward, taken in zip(passes, seconds):
            start = clock()
            forward()
            taken.append(clock() - start)
    ours.close()
    return [1000 * statistics.median(taken) / batch for taken in seconds]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--model", default="resnet18", choices=["resnet18", "resnet34", "resnet50"])
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    network = make_network(options.model)
    slower = False
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        weights = Path(folder) / "weights.safetensors"
        save_file(network.state_dict(), weights, {"format": "pt"})
        network.to(memory_format=torch.channels_last)
        print(f"{options.model}, threads {options.threads}, PyTorch {torch.__version__}")
        for batch in options.batches:
            ours, theirs = race(options, network, weights, batch)
            slower |= ours > theirs
            print(
                f"batch {batch:3}: ane-train {ours:.1f} ms an image, PyTorch {theirs:.1f} ms, "
                f"speed-up {theirs / ours:.2f}"
            )
    return int(slower)


if __name__ == "__main__":
    raise SystemExit(main())
