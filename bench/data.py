#!/usr/bin/env python3
"""Measures how fast ane-train reads data, in how much memory, and what it refuses.

Needs MNIST's folder and no packages. Exits with 1 if a target is missed, or if the whole of
MNIST as CSV takes more than 1.5 seconds to open.
"""

from __future__ import annotations

import argparse
import gzip
import os
import random
import resource
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

PIXELS = 784
MEMORY_CAP = 1 << 30


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    status: int
    message: str


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))


def run(command: list[str], prepare: Callable[[], None] | None = None) -> Usage:
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, preexec_fn=prepare
    ) as child:
        assert child.stderr
        message = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    unit = 1 if sys.platform == "darwin" else 1024
    seconds = time.perf_counter() - start
    return Usage(seconds, usage.ru_maxrss * unit / 1e6, child.returncode, message)


def best_of(repeats: int, command: list[str]) -> Usage:
    runs = [run(command) for _ in range(repeats)]
    if any(usage.status for usage in runs):
        sys.exit(f"{' '.join(command)} failed: {runs[0].message}")
    return min(runs)


# Files are written a little at a time: a child's peak memory starts from this process's.
def write_mnist_table(mnist: Path, path: Path, rows: int) -> None:
    words = [str(value) for value in range(256)]
    with gzip.open(mnist / "train-labels-idx1-ubyte.gz") as file:
        labels = file.read()[8:]
    with gzip.open(mnist / "train-images-idx3-ubyte.gz") as images, path.open("w") as table:
        images.read(16)
        print("label", *(f"pixel{i}" for i in range(PIXELS)), sep=",", file=table)
        for label in labels[:rows]:
            pixels = ",".join([words[value] for value in images.read(PIXELS)])
            print(label, pixels, sep=",", file=table)


def write_mixed_table(path: Path, rows: int) -> None:
    draw = random.Random(0)
    block = "".join(
        ",".join(f"{draw.gauss(0, 100):.4f}" for _ in range(8))
        + f",town {draw.randrange(5)},kind {draw.randrange(3)}\n"
        for _ in range(1000)
    )
    with path.open("w") as table:
        table.write("a,b,c,d,e,f,g,h,town,kind\n")
        for _ in range(rows // 1000):
            table.write(block)


def write_oversized(folder: Path) -> dict[str, Path]:
    (folder / "labels.idx").write_bytes(struct.pack(">2IB", 0x801, 1, 0))
    (folder / "images.idx").write_bytes(struct.pack(">4I", 0x803, 2_000_000_000, 28, 28))
    row = b"0," * 784 + b"0\n"
    (folder / "bomb.csv.gz").write_bytes(gzip.compress(row * 1000) * 3000)
    header = b"IHDR" + struct.pack(">2I5B", 20_000, 20_000, 8, 0, 0, 0, 0)
    chunks = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    (folder / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks + b"\0\0\0\0IDAT")
    return {
        "a header that promises 1.6 TB": folder / "images.idx",
        "gzip that unpacks to 4.7 GB": folder / "bomb.csv.gz",
        "a PNG of 400 megapixels": folder / "huge.png",
    }


def report(name: str, usage: Usage, target: str = "", met: bool = True) -> bool:
    verdict = target if met else f"{target}: MISSED"
    print(f"| {name} | {usage.seconds:.2f} | {usage.megabytes:.0f} | {verdict} |", flush=True)
    return met


def report_growth(name: str, small: Usage, large: Usage) -> bool:
    times, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
    growth = f"{times:.1f} times the time, {memory:.1f} times the memory"
    return report(name, large, growth, max(times, memory) <= 12)


def measure(program: str, mnist: Path, folder: Path, repeats: int) -> list[bool]:
    def load(path: Path) -> Usage:
        return best_of(repeats, [program, "data", "show", str(path), "--json"])

    def train(path: Path) -> Usage:
        flags = ["--backend", "cpu", "--epochs", "1"]
        return best_of(1, [program, "train", "--data", str(path), *flags])

    table = folder / "table.csv"
    met = [report("open MNIST's gzipped IDX, both splits", load(mnist))]
    usage = train(mnist)
    met.append(report("train on it for an epoch", usage, "under 150 MB", usage.megabytes < 150))
    write_mnist_table(mnist, table, 6_000)
    small = load(table)
    met.append(report("open 6,000 rows of MNIST as CSV", small))
    write_mnist_table(mnist, table, 60_000)
    large = load(table)
    name = f"open all 60,000 ({table.stat().st_size / 1e6:.0f} MB)"
    met += [report_growth(name, small, large), large.seconds < 1.5]
    usage = train(table)
    met.append(report("train on it for an epoch", usage, "under 150 MB", usage.megabytes < 150))
    write_mixed_table(table, 50_000)
    small = load(table)
    met.append(report("open 50,000 rows of 8 numbers and 2 words", small))
    write_mixed_table(table, 500_000)
    met.append(report_growth("open 500,000 such rows", small, load(table)))
    for name, path in write_oversized(folder).items():
        cap = cap_memory if sys.platform == "linux" else None  # macOS does not enforce it.
        usage = run([program, "data", "show", str(path)], cap)
        refused = usage.status == 1 and "limit" in usage.message
        met.append(report(f"refuse {name}", usage, "under a cap of 1 GB", refused))
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four .gz files")
    parser.add_argument("--program", default="build/ane-train")
    parser.add_argument("--repeats", type=int, default=3, help="of which the fastest counts")
    arguments = parser.parse_args()
    print("| job | seconds | peak MB | target |\n|---|---:|---:|---|")
    with tempfile.TemporaryDirectory() as folder:
        met = measure(arguments.program, arguments.mnist, Path(folder), arguments.repeats)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
