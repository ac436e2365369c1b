"""Times all-MiniLM-L6-v2 on Weft and on ONNX Runtime, after checking that results agree.

Weft runs what examples/converters/ exports: once from PyTorch for all shapes, and from ONNX for
one. Exports are kept in the folder, and made again when their script changes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime

TORCH_MODEL, ONNX_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
SCRIPTS = Path(__file__).parent.parent / "examples" / "converters"
SHAPES = [(1, 16), (1, 128), (8, 64)]
TOLERANCE = 2e-5  # of any element of the hidden states, which reach about 6
VOCABULARY = 30522


def write_inputs(folder: Path, batch: int, length: int) -> tuple[list[Path], dict[str, Any]]:
    """Gives files for Weft, and a feed for ONNX Runtime. The last sentence ends a little early."""
    tokens = np.random.default_rng(length).integers(VOCABULARY, size=(batch, length), dtype="i4")
    mask = np.ones_like(tokens)
    mask[-1, -3:] = 0
    arrays = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
    paths = {name: folder / f"{name}-{batch}x{length}.npy" for name in arrays}
    for name, array in arrays.items():
        np.save(paths[name], array)
    return list(paths.values()), {name: array.astype(np.int64) for name, array in arrays.items()}


def export(script: str, model: str, folder: Path, *inputs: Path) -> Path:
    program = folder / "model.jaxexport"
    if not program.exists() or program.stat().st_mtime < (SCRIPTS / script).stat().st_mtime:
        subprocess.run([sys.executable, SCRIPTS / script, model, folder, *inputs], check=True)
    return folder


class Weft:
    def __init__(self, command: Path, threads: int, folder: Path, inputs: list[Path]) -> None:
        weights = sorted(folder.glob("weight*.npy"))
        self.command, self.folder = command, folder
        self.files = [folder / "model.jaxexport", *weights, *inputs]
        self.constant = f"--constant=0:{len(weights)}"
        own = {"WEFT_BACKEND": "cpu", "WEFT_CACHE": "off", "WEFT_THREADS": str(threads)}
        self.settings = {**os.environ, **own}

    def start(self, verb: str, *options: str) -> bytes:
        words: list[str | Path] = [self.command, verb, *self.files, *options]
        return subprocess.run(words, stdout=subprocess.PIPE, env=self.settings, check=True).stdout

    def check(self, wanted: Any) -> None:
        self.start("run", self.constant, "-o", str(self.folder))
        error = np.abs(np.load(self.folder / "out0.npy") - wanted).max()
        if not error <= TOLERANCE:
            sys.exit(f"{self.folder}: the result differs from ONNX Runtime's by {error}")

    def milliseconds(self, seconds: float, *options: str) -> float:
        figures = json.loads(self.start("bench", "--json", f"--seconds={seconds}", *options))
        return float(figures["median_us"]) / 1e3


def time_onnx_runtime(session: Any, feed: dict[str, Any], seconds: float) -> float:
    times: list[float] = []
    while len(times) < 4 or sum(times) < seconds:
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])


def open_session(path: str, threads: int) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    settings.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])


def race(weft: Weft, session: Any, feed: dict[str, Any], options: Any) -> list[float]:
    """They take turns, so that all meet the same machine."""
    rounds = [
        (
            time_onnx_runtime(session, feed, options.seconds),
            weft.milliseconds(options.seconds, weft.constant),
            weft.milliseconds(options.seconds),
        )
        for _ in range(options.rounds)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weft", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=0.3, help="for each timing")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    onnx_file = huggingface_hub.hf_hub_download(ONNX_MODEL, "onnx/model.onnx")
    from_torch = export("from_torch.py", TORCH_MODEL, options.folder / "torch")
    session = open_session(onnx_file, options.threads)
    inputs, feed = write_inputs(options.folder, *SHAPES[0])
    from_onnx = export("from_onnx.py", onnx_file, options.folder / "onnx", *inputs)
    Weft(options.weft, options.threads, from_onnx, inputs).check(session.run(None, feed)[0])

    print(f"milliseconds on {options.threads} threads, and ONNX Runtime's time over Weft's")
    print(f"{'shape':8}{'ONNX Runtime':>14}{'Weft, constant':>20}{'Weft, unmarked':>20}")
    for batch, length in SHAPES:
        inputs, feed = write_inputs(options.folder, batch, length)
        weft = Weft(options.weft, options.threads, from_torch, inputs[:2])
        weft.check(session.run(None, feed)[0])
        theirs, *ours = race(weft, session, feed, options)
        columns = "".join(f"{own:13.2f}{theirs / own:6.2f}x" for own in ours)
        print(f"{f'{batch}x{length}':8}{theirs:14.2f}{columns}")


if __name__ == "__main__":
    main()
