#!/usr/bin/env python3
"""Times a LoRA step and sampling on ane-train's CPU backend against PyTorch with PEFT, in turns.

Needs a Python with torch, transformers and peft. Each run is a process of its own, so that its peak
memory can be measured. Both sides compute in fp32, with Adam, on one window at a time.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

BENCH = Path(__file__).resolve().parent
PROMPT = "Dear"


class Run(NamedTuple):
    output: bytes
    peak_gb: float
    writing_seconds: float  # This is the time from the first bytes of the output to the last.


class Figures(NamedTuple):
    step_ms: float
    training_gb: float
    token_ms: float
    sampling_gb: float


def run(command: list[Any]) -> Run:
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors)
        assert process.stdout
        output, times = b"", []
        while piece := os.read(process.stdout.fileno(), 1 << 16):
            output += piece
            times.append(time.perf_counter())
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            raise SystemExit(f"{' '.join(words)} failed:\n{errors.read().decode()}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(output, peak_bytes / 1e9, times[-1] - times[0])


def peer_train(model: Any, ids: Any, options: argparse.Namespace) -> None:
    import peft
    import torch

    model = peft.get_peft_model(model, peft.LoraConfig(r=options.rank, lora_alpha=2 * options.rank))
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], lr=3e-4)
    seconds = []
    for first in torch.randint(len(ids) - options.window, (options.steps + 1,)):
        start = time.perf_counter()
        row = ids[first : first + options.window + 1]
        logits = model(row[None, :-1], use_cache=False).logits[0]
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(logits, row[1:]))
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    # The first step warms PyTorch up, and is left out.
    print(json.dumps({"us_per_step": 1e6 * statistics.mean(seconds[1:])}))


def peer(options: argparse.Namespace) -> None:
    """Does with PyTorch what the command does, and writes its output in the same way."""
    import torch
    import transformers

    torch.set_num_threads(options.threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    if options.peer == "train":
        text = options.text.read_text(encoding="utf-8")[: 100 * options.window]
        peer_train(model, torch.tensor(tokenizer(text).input_ids), options)
        return

    class Streamer:
        """Writes a dot for each new token. The first call has the prompt instead."""

        calls = 0

        def put(self, _: Any) -> None:
            print("." if self.calls else "", end="", flush=True)
            self.calls += 1

        def end(self) -> None:
            pass

    prompt = tokenizer(PROMPT, return_tensors="pt")
    length = {"max_new_tokens": options.length, "eos_token_id": None}
    model.generate(**prompt, **length, do_sample=False, streamer=Streamer())


def measure(train: list[Any], sample: list[Any], length: int) -> Figures:
    training, sampling = run(train), run(sample)
    step_ms = json.loads(training.output)["us_per_step"] / 1e3
    token_ms = 1e3 * sampling.writing_seconds / (length - 1)
    return Figures(step_ms, training.peak_gb, token_ms, sampling.peak_gb)


def measure_ours(options: argparse.Namespace) -> Figures:
    cpu = ["--backend", "cpu", "--threads", options.threads]
    train = [options.command, "train", "--json", *cpu, "--init", options.model, "--batch", 1]
    train += ["--data", options.text, "--lora", options.rank, "--window", options.window]
    train += ["--steps", options.steps, "--optimizer", "adam"]
    sample = [options.command, "sample", options.model, *cpu, "--prompt", PROMPT, "--ignore-end"]
    sample += ["--temperature", 0, "--length", options.length]
    return measure(train, sample, options.length)


def measure_peer(options: argparse.Namespace) -> Figures:
    itself = [sys.executable, __file__, *sys.argv[1:], "--peer"]
    return measure([*itself, "train"], [*itself, "sample"], options.length)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--text", type=Path, required=True, help="a text to train on, of about 20 KB")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder or a name")
    add("--command", type=Path, default=BENCH.parent / "build" / "ane-train")
    for name, default in {"rank": 8, "window": 256, "steps": 10, "threads": 2, "rounds": 3}.items():
        add(f"--{name}", type=int, default=default, help=f"default: {default}")
    add("--length", type=int, default=128, help="the tokens to sample; default: 128")
    add("--peer", choices=["train", "sample"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if min(options.steps, options.threads, options.rounds, options.length - 1) < 1:
        parser.error("--steps, --threads and --rounds must be positive, and --length above 1")
    if not options.command.exists():
        parser.error(f"{options.command} is missing: build it, or give --command")
    options.command = options.command.resolve()  # Otherwise "./ane-train" is looked for in $PATH.
    return options


def main() -> int:
    options = parse_options()
    if options.peer:
        peer(options)
        return 0
    # The peer goes first, since it downloads the model into a cache that the command also reads.
    rounds = [(measure_peer(options), measure_ours(options)) for _ in range(options.rounds)]
    theirs, ours = (Figures(*map(statistics.median, zip(*side))) for side in zip(*rounds))
    print("| | ane-train | PyTorch | ratio |\n|---|--:|--:|--:|")
    labels = ["LoRA step, ms", "its peak memory, GB", "a sampled token, ms", "its peak memory, GB"]
    for label, digits, our, their in zip(labels, (0, 2, 1, 2), ours, theirs):
        print(f"| {label} | {our:.{digits}f} | {their:.{digits}f} | {their / our:.2f} |")
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("torch", "transformers", "peft"))
    print(f"\nMedians of {options.rounds} runs on {options.threads} threads; {', '.join(versions)}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
