"""Usage: run_onnx.py FOLDER

Checks each NAME.onnx in the folder and runs it in ONNX Runtime on NAME.x.npy, in batches of
several sizes. The outputs must match NAME.output.npy and NAME.prediction.npy. Prints each
model's name, ops and metadata as a line of JSON.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def check(path: Path) -> dict[str, object]:
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    (port,) = session.get_inputs()
    x = np.load(path.with_suffix(".x.npy")).reshape(-1, *port.shape[1:])
    if port.type == "tensor(int32)":
        x = x.astype(np.int32)
    for name in ("output", "prediction"):
        expected = np.load(path.with_suffix(f".{name}.npy"))
        for rows in (1, 3, len(x)):
            (actual,) = session.run([name], {"x": x[:rows]})
            np.testing.assert_allclose(
                actual.reshape(rows, -1),
                expected[:rows],
                atol=2e-5 * np.abs(expected).max(),
                rtol=0,
                equal_nan=False,
                err_msg=f"{name} of {path.name}, {rows} rows",
            )
    return {
        "name": path.stem,
        "ops": " ".join(node.op_type for node in model.graph.node),
        **{entry.key: entry.value for entry in model.metadata_props},
    }


if __name__ == "__main__":
    for file in sorted(Path(sys.argv[1]).glob("*.onnx")):
        print(json.dumps(check(file)))
