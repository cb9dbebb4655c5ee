#!/usr/bin/env python3
"""Times a training step of the default GPT on ane-train's CPU backend against PyTorch, in turns.

Needs a Python with torch. Both sides train 4 blocks of width 128, with 4 heads, on batches of 12
windows of 64 characters, with AdamW and the gradient clipped to a norm of 1.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

BLOCKS, HEADS, WIDTH, WINDOW, BATCH = 4, 4, 128, 64, 12
WARM_UP = 5


def initial_weights(characters: int) -> dict[str, Any]:
    shapes: dict[str, tuple[int, ...]] = {
        "tokens": (characters, WIDTH),
        "positions": (WINDOW, WIDTH),
        "norm": (WIDTH,),
    }
    for i in range(BLOCKS):
        shapes |= {f"{i}.attention_norm": (WIDTH,), f"{i}.mlp_norm": (WIDTH,)}
        shapes |= {f"{i}.qkv": (3 * WIDTH, WIDTH), f"{i}.out": (WIDTH, WIDTH)}
        shapes |= {f"{i}.up": (4 * WIDTH, WIDTH), f"{i}.down": (WIDTH, 4 * WIDTH)}
    return {
        name: (torch.randn(shape) * 0.02 if len(shape) == 2 else torch.ones(shape)).requires_grad_()
        for name, shape in shapes.items()
    }


def logits_of(weights: dict[str, Any], ids: Any) -> Any:
    def project(x: Any, norm: str, matrix: str) -> Any:
        return F.linear(F.layer_norm(x, (WIDTH,), weights[norm]), weights[matrix])

    x = F.embedding(ids, weights["tokens"]) + weights["positions"]
    for i in range(BLOCKS):
        thirds = project(x, f"{i}.attention_norm", f"{i}.qkv").chunk(3, -1)
        query, key, value = (third.unflatten(-1, (HEADS, -1)).transpose(1, 2) for third in thirds)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + F.linear(mixed.transpose(1, 2).reshape(x.shape), weights[f"{i}.out"])
        hidden = F.gelu(project(x, f"{i}.mlp_norm", f"{i}.up"), approximate="tanh")
        x = x + F.linear(hidden, weights[f"{i}.down"])
    return project(x, "norm", "tokens")


def time_torch(ids: Any, steps: int) -> float:
    weights = initial_weights(int(ids.max()) + 1)
    optimizer = torch.optim.AdamW(weights.values(), fused=True)
    batches = ids.unfold(0, WINDOW + 1, 1)[torch.randint(len(ids) - WINDOW, (WARM_UP + steps, BATCH))]
    starts = []
    for batch in batches:
        starts.append(time.perf_counter())
        optimizer.zero_grad()
        logits = logits_of(weights, batch[:, :-1])
        torch.autograd.backward(F.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten()))
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        optimizer.step()
    return (time.perf_counter() - starts[WARM_UP]) / steps * 1e6


def time_ours(options: argparse.Namespace, *flags: str) -> float:
    command = [options.command, "train", "--json", "--backend", "cpu", "--data", options.text]
    command += ["--model", "gpt", "--batch", BATCH, "--optimizer", "adamw", "--clip-norm", 1]
    command += ["--steps", options.steps, "--threads", options.threads, *flags]
    done = subprocess.run([str(word) for word in command], capture_output=True, check=True)
    return float(json.loads(done.stdout)["us_per_step"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--text", type=Path, required=True, help="a text file, such as Tiny Shakespeare")
    add("--command", type=Path, default=Path(__file__).resolve().parent.parent / "build/ane-train")
    add("--threads", type=int, default=2, help="default: 2")
    add("--rounds", type=int, default=7, help="default: 7")
    add("--steps", type=int, default=100, help="default: 100")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    codes = torch.tensor([ord(character) for character in options.text.read_text("utf-8")])
    ids = codes.unique(return_inverse=True)[1]
    rounds = [
        (time_torch(ids, options.steps), time_ours(options), time_ours(options, "--blas-from", "1"))
        for _ in range(options.rounds)
    ]
    peer, ours, blas = (statistics.median(times) for times in zip(*rounds))
    print(f"Microseconds a step, as medians of {options.rounds} runs:")
    print(f"PyTorch {peer:,.0f}, ane-train {ours:,.0f} ({peer / ours:.2f}×), with BLAS {blas:,.0f}")


if __name__ == "__main__":
    main()
