#!/usr/bin/env python3
"""Rebuild every op of some MIL programs with coremltools, and compare the types that it infers.

    rebuild.py FILE...

A file holds one or more programs, with one statement on each line. The exit status is 1 if
coremltools lacks an op, refuses its arguments or infers another type than the text declares, or if
a line cannot be read. No weight file is opened.
"""
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

# coremltools has no type annotations.
coremltools: Any = import_module("coremltools")
mil: Any = import_module("coremltools.converters.mil.mil")

ELEMENTS: dict[str, Any] = {"fp16": np.float16, "fp32": np.float32, "int32": np.int32, "bool": np.bool_}
TYPE = r"tensor<\w+, ?\[[\d, ]*\]>|\w+"
FUNCTION = re.compile(r"func main<ios(\d+)>\((.*)\) \{")
STATEMENT = re.compile(rf"({TYPE}) (\w+) = (\w+)\((.*?)\)\[(name = .*)\];")
# These lines open or close a program, and hold no op.
FRAME = re.compile(r"program\([\d.]+\)|\[buildInfo = .*\]|[{}]?|\} -> \([\w, ]+\);")


@dataclass(frozen=True)
class Tensor:
    element: str
    shape: tuple[int, ...]
    value: str | None = None  # This is a constant's text, or "BLOBFILE".


@dataclass(frozen=True)
class Call:
    ios: str
    op: str
    arguments: tuple[tuple[str, Tensor | tuple[Tensor, ...]], ...]
    result: Tensor


def read_type(text: str, value: str | None = None) -> Tensor:
    match = re.fullmatch(r"tensor<(\w+), ?\[(.*)\]>", text)
    if not match:
        return Tensor(text, (), value)
    return Tensor(match[1], tuple(int(size) for size in re.findall(r"\d+", match[2])), value)


def read_constant(text: str) -> Tensor:
    match = re.fullmatch(rf"({TYPE})\((.*)\)", text)
    if not match:
        raise ValueError(f"cannot read the constant {text}")
    return read_type(match[1], "BLOBFILE" if match[2].startswith("BLOBFILE") else match[2])


def read_argument(text: str, variables: dict[str, Tensor]) -> Tensor | tuple[Tensor, ...]:
    if text.startswith("("):
        return tuple(variables[name] for name in re.findall(r"\w+", text))
    return variables[text] if text.isidentifier() else read_constant(text)


def read_calls(path: Path) -> Iterator[tuple[Call, str]]:
    """Give each op other than const, with its place and its text."""
    ios = ""
    variables: dict[str, Tensor] = {}
    for number, line in enumerate(map(str.strip, path.read_text().splitlines()), 1):
        if function := FUNCTION.fullmatch(line):
            ios = function[1]
            variables = {name: read_type(kind) for kind, name in re.findall(rf"({TYPE}) (\w+)", function[2])}
        elif statement := STATEMENT.fullmatch(line):
            kind, name, op, arguments, attributes = statement.groups()
            variables[name] = read_type(kind)
            if op == "const":
                constant = read_constant(attributes.partition("val = ")[2])
                if Tensor(constant.element, constant.shape) != variables[name]:
                    sys.exit(f"{path}:{number}: the value has another type than the constant: {line}")
                variables[name] = constant
                continue
            pairs = re.findall(r"(\w+) = (.*?)(?=, \w+ = |$)", arguments)
            read = tuple((key, read_argument(text, variables)) for key, text in pairs)
            yield Call(ios, op, read, variables[name]), f"{path}:{number}: {line}"
        elif not FRAME.fullmatch(line):
            sys.exit(f"{path}:{number}: cannot read the line: {line}")


def value_of(constant: Tensor) -> Any:
    assert constant.value is not None
    if constant.element == "string":
        return constant.value.strip('"')
    element = ELEMENTS[constant.element]
    if constant.value == "BLOBFILE":
        return np.zeros(constant.shape, element)
    words = re.findall(r"[^\[\], ]+", constant.value)
    numbers = [word == "true" if element is np.bool_ else float.fromhex(word) if "x" in word else float(word)
               for word in words]
    return np.array(numbers).astype(element).reshape(constant.shape)[()]


def infer(call: Call) -> Tensor:
    """Build the op alone in a function, whose inputs are the operands that are not constant."""
    if not hasattr(mil.Builder, call.op):
        raise ValueError(f"coremltools has no op {call.op}")
    operands = [operand for _, given in call.arguments for operand in (given if isinstance(given, tuple) else (given,))]
    names = {operand: f"input{i}" for i, operand in enumerate(operands) if operand.value is None}
    inputs = {name: mil.Builder.placeholder(operand.shape, mil.types.string_to_builtin(operand.element))
              for operand, name in names.items()}
    with mil.Function(inputs, opset_version=coremltools.target[f"iOS{call.ios}"]) as function:
        def build(operand: Tensor) -> Any:
            return function.inputs[names[operand]] if operand.value is None else value_of(operand)

        arguments = {key: tuple(map(build, given)) if isinstance(given, tuple) else build(given)
                     for key, given in call.arguments}
        result = getattr(mil.Builder, call.op)(**arguments)
    unknown = arguments.keys() - result.op.input_spec.input_types.keys()
    if unknown:
        raise ValueError(f"{call.op} has no parameter {min(unknown)}")
    return Tensor(mil.types.builtin_to_string(result.dtype), tuple(int(size) for size in result.shape))


def fault_of(call: Call) -> str | None:
    try:
        inferred = infer(call)
    except Exception as error:  # coremltools refuses an op with errors of many types.
        return str(error)
    return None if inferred == call.result else f"coremltools infers {inferred.element} {list(inferred.shape)}"


def main(paths: list[str]) -> int:
    # Calls with the same op, types and constants get the same answer, so each is rebuilt once.
    places: dict[Call, str] = {}
    counts: Counter[str] = Counter()
    for path in paths:
        for call, place in read_calls(Path(path)):
            places.setdefault(call, place)
            counts[call.op] += 1
    faults = [f"{place}\n    {fault}" for call, place in places.items() if (fault := fault_of(call))]
    print(*faults[:20], sep="\n", end="\n" if faults else "")
    print(f"{counts.total()} ops, {len(places)} distinct, {len(faults)} faults:", *sorted(counts))
    return 1 if faults or not counts else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
