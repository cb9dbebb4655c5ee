#!/usr/bin/env python3
"""Times ane-train's CPU backend against PyTorch and JAX, in turns, and reports the medians.

Needs a Python with torch, jax and numpy, and a C compiler.
"""

from __future__ import annotations

import argparse
import collections
import importlib.metadata
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import figures
import workloads
from figures import Row, Timing
from workloads import WORKLOADS, Workload

BENCH = Path(__file__).resolve().parent
PAGE = BENCH.parent / "docs" / "performance.md"
RESULTS = re.compile(r"(<!-- speed.py -->\n).*?(<!-- end -->)", re.DOTALL)


def output_of(command: list[Any], environment: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr}")
    return done.stdout


class Peer:
    """A process for one library, so that the libraries' thread pools never meet."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        command = [sys.executable, str(BENCH / "peers.py")]
        environment = {**os.environ, "JAX_PLATFORMS": "cpu"}
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, env=environment, text=True
        )

    def run(self, form: str, workload: Workload, data: Path, steps: int) -> Timing:
        assert self.process.stdin and self.process.stdout
        request = {"peer": form, "workload": workload.name, "data": str(data), "steps": steps}
        print(json.dumps({**request, "threads": self.threads}), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            raise SystemExit(f"{form} failed on {workload.name}")
        return Timing(**json.loads(line))

    def close(self) -> None:
        self.process.communicate()


def median(timings: list[Timing]) -> Timing:
    return Timing(
        statistics.median(timing.us_per_step for timing in timings),
        statistics.median(timing.test_accuracy for timing in timings),
    )


class Race:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.torch, self.jax = Peer(options.threads), Peer(options.threads)
        self.train = [options.command, "train", "--json", "--backend", "cpu", "--drop-last"]
        self.train += ["--threads", options.threads]
        self.kernels: str = json.loads(output_of([*self.train, "--steps", 1]))["kernels"]

    def ours(self, workload: Workload, data: Path, steps: int, kernels: str, *flags: str) -> Timing:
        command = [*self.train, "--data", data, "--model", workload.spec, "--steps", steps]
        command += ["--batch", workload.batch, "--optimizer", workload.optimizer]
        command += ["--lr", workload.lr, "--momentum", 0.9, *flags]
        result = json.loads(output_of(command, {**os.environ, "ANE_TRAIN_KERNELS": kernels}))
        return Timing(result["us_per_step"], result["test_accuracy"])

    def jax_forms(self, workload: Workload, data: Path) -> list[str]:
        """Leaves out a form that a short trial shows to be far slower than the other."""
        steps = max(2, workload.steps // 200 if workload.convolutional else workload.steps // 10)
        forms = ("jax", "jax-scan")
        times = {form: self.jax.run(form, workload, data, steps).us_per_step for form in forms}
        return [form for form in forms if times[form] < 2 * min(times.values())]

    def measure(self, workload: Workload, data: Path) -> Row:
        steps = max(2, round(workload.steps * self.options.length))
        forms = self.jax_forms(workload, data)
        runs: dict[str, list[Timing]] = collections.defaultdict(list)
        for _ in range(self.options.rounds):
            runs["ours"].append(self.ours(workload, data, steps, self.kernels))
            runs["torch"].append(self.torch.run("torch", workload, data, steps))
            runs["blas"].append(self.ours(workload, data, steps, self.kernels, "--blas-from", "1"))
            if self.kernels == "avx512":
                runs["avx2"].append(self.ours(workload, data, steps, "avx2"))
            for form in forms:
                runs[form].append(self.jax.run(form, workload, data, steps))
        for name, timings in runs.items():
            times = " ".join(f"{timing.us_per_step:.0f}" for timing in timings)
            print(f"{workload.name}: {name}: {times} us", file=sys.stderr)
        medians = {name: median(timings) for name, timings in runs.items()}
        jax = min((medians[form] for form in forms), key=lambda timing: timing.us_per_step)
        best = {name: min(each.us_per_step for each in timings) for name, timings in runs.items()}
        best_ratio = min(best[peer] for peer in ("torch", *forms)) / best["ours"]
        ours, torch, blas = (medians[name] for name in ("ours", "torch", "blas"))
        return Row(workload, ours, torch, jax, blas, medians.get("avx2"), best_ratio)


def peak_gflops(threads: int, folder: Path) -> float:
    native = "-mcpu=native" if platform.machine() in ("arm64", "aarch64") else "-march=native"
    flags = ["-O2", native, "-ffp-contract=fast", "-pthread"]
    output_of([os.environ.get("CC", "cc"), *flags, BENCH / "peak.c", "-o", folder / "peak"])
    return float(output_of([folder / "peak", threads]))


def processor() -> str:
    if platform.system() == "Darwin":
        return output_of(["sysctl", "-n", "machdep.cpu.brand_string"]).strip()
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return name.group(1) if name else platform.machine()


def find_data(name: str, options: argparse.Namespace, folder: Path) -> Path:
    given: dict[str, Path] = {"mnist": options.mnist, "fashion": options.fashion}
    path = given.get(name, folder / name)
    if name == "dense" and not path.exists():
        workloads.write_dense(options.mnist, path)
    if name == "table" and not path.exists():
        workloads.write_table(path)
    return path


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--mnist", type=Path, required=True, help="a folder with MNIST's four files")
    add("--fashion", type=Path, help="the same for Fashion-MNIST, whose row is otherwise left out")
    add("--command", type=Path, default=BENCH.parent / "build" / "ane-train")
    add("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="WORKLOAD")
    add("--threads", type=int, default=2, help="default: 2")
    add("--rounds", type=int, default=5, help="default: 5")
    add("--length", type=float, default=1, help="the share of each workload's steps to take")
    add("--write", action="store_true", help="put the table and the chart in docs/")
    options = parser.parse_args()
    if options.threads < 1 or options.rounds < 1 or options.length <= 0:
        parser.error("--threads, --rounds and --length must be positive")
    if not options.command.exists():
        parser.error(f"{options.command} is missing: build it, or give --command")
    if not options.fashion:
        options.only = [name for name in options.only if WORKLOADS[name].data != "fashion"]
    if not options.only:
        parser.error("that workload needs --fashion")
    return options


def main() -> int:
    options = parse_options()
    if hasattr(os, "sched_setaffinity"):  # JAX takes every core that it may.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    race = Race(options)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        gflops = peak_gflops(options.threads, folder)
        chosen = [WORKLOADS[name] for name in options.only]
        rows = [race.measure(each, find_data(each.data, options, folder)) for each in chosen]
        gflops = max(gflops, peak_gflops(options.threads, folder))
    race.torch.close()
    race.jax.close()
    version = importlib.metadata.version
    shortened = f", at {options.length:g} of their length" if options.length != 1 else ""
    text = (
        f"{figures.table(rows, gflops)}\nMicroseconds a step, as medians of {options.rounds} runs"
        f"{shortened}. {processor()}, {options.threads} threads, {race.kernels} kernels,\n"
        f"with a measured peak of {gflops:.0f} GFLOPS. PyTorch {version('torch')},"
        f" JAX {version('jax')}.\n"
    )
    print(text)
    if options.write:
        page = PAGE.read_text(encoding="utf-8")
        PAGE.write_text(RESULTS.sub(lambda old: old[1] + text + old[2], page), encoding="utf-8")
        PAGE.with_suffix(".svg").write_text(figures.chart(rows), encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
