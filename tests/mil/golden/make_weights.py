"""Writes weights/weight.bin with coremltools' own blob writer, and prints each record's offset.

The tests compare our blob writer and reader with this file, which none of our code made.
Run it from any folder, with coremltools installed.
"""

from importlib import import_module
from pathlib import Path

import numpy as np


def main() -> None:
    path = Path(__file__).parent / "weights" / "weight.bin"
    path.parent.mkdir(exist_ok=True)
    # The writer is a compiled module without type information.
    writer = import_module("coremltools.libmilstoragepython")._BlobStorageWriter(str(path))
    weight = np.array([1, 2, 3, -4, 0.5, 6], dtype=np.float16)
    bias = np.array([0.25, -8], dtype=np.float32)
    # These 64 bytes leave no padding before the next record.
    ramp = np.arange(-32, 32, dtype=np.int8)
    print(writer.write_fp16_data(weight.view(np.uint16)))
    print(writer.write_float_data(bias))
    print(writer.write_int8_data(ramp))
    print(writer.write_uint8_data(np.array([1, 128, 255], dtype=np.uint8)))
    print(writer.write_int32_data(np.array([-1, 70000], dtype=np.int32)))


if __name__ == "__main__":
    main()
