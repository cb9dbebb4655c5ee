#!/usr/bin/env python3
"""Times a training step of a GRU and of a VAE on the CPU, in turns with PyTorch's.

Needs a Python with torch, and a Release build with `cmake --build build --target small_models`.
Both sides take Adam's steps on one fixed batch. With one thread the clock is CPU time, which other
processes disturb less.
"""

from __future__ import annotations

import argparse
import importlib
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

torch: Any = importlib.import_module("torch")
nn, F = torch.nn, torch.nn.functional

SIDE, PIXELS, CLASSES, LATENT, WARM_UP_STEPS = 28, 784, 10, 16, 10
CASES = [("gru", 32, 64), ("gru", 50, 64), ("gru", 128, 64), ("vae", 128, 64), ("vae", 400, 128)]
Model = tuple[list[Any], Callable[[], Any]]  # These are the layers, and what computes the loss.


def gru(width: int, x: Any) -> Model:
    layer, head = nn.GRU(SIDE, width, batch_first=True), nn.Linear(width, CLASSES)
    rows, labels = x.view(-1, SIDE, SIDE), torch.arange(len(x)) % CLASSES
    return [layer, head], lambda: F.cross_entropy(head(layer(rows)[1][0]), labels)


def vae(width: int, x: Any) -> Model:
    encoder = nn.Sequential(nn.Linear(PIXELS, width), nn.ReLU(), nn.Linear(width, 2 * LATENT))
    decoder = nn.Sequential(nn.Linear(LATENT, width), nn.ReLU(), nn.Linear(width, PIXELS))

    def loss() -> Any:
        mu, log_var = encoder(x).chunk(2, 1)
        sigma = (log_var / 2).exp()
        logits = decoder(mu + sigma * torch.randn_like(mu))
        error = F.binary_cross_entropy_with_logits(logits, x, reduction="sum")
        return (error + (mu * mu + sigma * sigma - log_var - 1).sum() / 2) / len(x)

    return [encoder, decoder], loss


def torch_seconds(name: str, width: int, batch: int, threads: int, steps: int) -> float:
    x = (1 + torch.arange(batch * PIXELS) * 7919 % 251).view(batch, PIXELS) / 252
    layers, loss = {"gru": gru, "vae": vae}[name](width, x)
    optimizer = torch.optim.Adam(nn.ModuleList(layers).parameters(), fused=True)
    clock = time.process_time if threads == 1 else time.perf_counter
    start = 0.0
    for step in range(-WARM_UP_STEPS, steps):
        if step == 0:
            start = clock()
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    return (clock() - start) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/examples/small_models")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    print(f"| model | width | batch | PyTorch {torch.__version__}, ms | ane-train, ms | ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, width, batch in CASES:
        arguments = (name, width, batch, options.threads, options.steps)
        theirs, ours = [], []
        for _ in range(options.runs):
            theirs.append(torch_seconds(*arguments))
            ours.append(float(subprocess.check_output([options.program, *map(str, arguments)])))
        a, b = 1000 * statistics.median(theirs), 1000 * statistics.median(ours)
        print(f"| {name.upper()} | {width} | {batch} | {a:.2f} | {b:.2f} | {a / b:.1f} |", flush=True)


if __name__ == "__main__":
    main()
