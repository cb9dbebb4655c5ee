#!/usr/bin/env python3
"""Estimates the speed of the matmul's NEON inner loops on Apple's cores, with llvm-mca.

Needs clang, llvm-mca and the C library's headers for arm64 Linux. A loop that is held back only by
its multiply-adds reaches the model's number of vector units, which is 3 in LLVM 14.
"""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET, CORE, ITERATIONS = "aarch64-linux-gnu", "-mcpu=apple-m1", 200


def output_of(command: list[str], given: str = "") -> str:
    return subprocess.check_output(command, input=given, text=True, cwd=ROOT)


def inner_loops(assembly: str) -> Iterator[list[str]]:
    """Yields the instructions from each label to a branch back to it, with no label between."""
    for label, block in re.findall(r"^(\.LBB\w+):.*\n((?:(?!\.LBB).*\n)*)", assembly, re.MULTILINE):
        instructions = re.findall(r"^\t[a-z].*", block, re.MULTILINE)
        for end, instruction in enumerate(instructions):
            if instruction.endswith(label):
                yield instructions[: end + 1]


def cycles_of(loop: list[str]) -> float:
    command = ["llvm-mca", f"-mtriple={TARGET}", CORE, f"-iterations={ITERATIONS}"]
    total = re.search(r"Total Cycles:\s+(\d+)", output_of(command, "\n".join(loop)))
    assert total
    return int(total[1]) / ITERATIONS


def main() -> None:
    flags = ["-O3", "-ffp-contract=fast", "-D_GNU_SOURCE", "-DANE_BUILD_NEON", "-I.", "-Iinclude"]
    rows = set()
    for kind in ("dense", "sparse"):
        source = f"ane_train/cpu/kernels/{kind}_loop.isa.c"
        assembly = output_of(["clang", f"--target={TARGET}", CORE, *flags, "-S", source, "-o-"])
        for loop in inner_loops(assembly):
            multiply_adds = sum("fmla" in instruction for instruction in loop)
            if multiply_adds:
                rows.add((kind, multiply_adds, round(multiply_adds / cycles_of(loop), 1)))
    print("loop    vector multiply-adds  estimated per cycle")
    for kind, multiply_adds, rate in sorted(rows):
        print(f"{kind:7} {multiply_adds:20} {rate:20}")


if __name__ == "__main__":
    main()
