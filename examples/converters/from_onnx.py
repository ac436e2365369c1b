"""Exports an ONNX model for the shapes of some example inputs."""

import argparse
from pathlib import Path

import jax
import jaxonnxruntime
import numpy as np
import onnx
from jaxonnxruntime import call_onnx

OPSET = 13  # jaxonnxruntime lacks some ops of earlier ones, such as Erf


def export(path: Path, folder: Path, examples: list[Path]) -> None:
    model = onnx.load(path)
    if any(not opset.domain and opset.version < OPSET for opset in model.opset_import):
        model = onnx.version_converter.convert_version(model, OPSET)

    # Shapes that the graph computes are then fixed at their values for the examples.
    jaxonnxruntime.config.update("jaxort_only_allow_initializers_as_static_args", False)
    inputs = [np.load(example) for example in examples]
    function, weights = call_onnx.call_onnx_model(model, inputs)
    exported = jax.export.export(jax.jit(function))(weights, inputs)

    folder.mkdir(parents=True, exist_ok=True)
    for index, weight in enumerate(jax.tree.leaves(weights)):
        np.save(folder / f"weight{index:04}.npy", weight)
    (folder / "model.jaxexport").write_bytes(exported.serialize())
    print(f"{folder}/model.jaxexport takes {len(weights)} weights, and then the inputs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an .onnx file")
    parser.add_argument("folder", type=Path)
    parser.add_argument("inputs", type=Path, nargs="+", help=".npy files, in the graph's order")
    options = parser.parse_args()
    export(options.model, options.folder, options.inputs)
