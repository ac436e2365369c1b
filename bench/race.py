"""Times programs.py and applications.py on Weft and on XLA, after checking that results agree."""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import applications
import jax
import numpy as np
import programs

ROUNDS = 3
TOLERANCE = 2e-4  # of the error's norm, over the result's

Ratios = tuple[float, float]  # XLA's run time and compile time, over Weft's


@dataclass
class Timing:
    run_us: float
    compile_ms: float


def weft_command(weft: Path, verb: str, folder: Path, *options: str) -> str:
    inputs = sorted(folder.glob("in*.npy"), key=lambda path: int(path.stem[2:]))
    words = [str(word) for word in (weft, verb, folder / "program.mlir", *inputs, *options)]
    settings = {**os.environ, "WEFT_CACHE": "off"}
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, env=settings, check=True).stdout


def time_weft(weft: Path, folder: Path, seconds: float) -> Timing:
    figures = json.loads(weft_command(weft, "bench", folder, "--json", "--seconds", str(seconds)))
    return Timing(figures["median_us"], figures["compile_ms"])


def time_xla(compiled: Any, inputs: Any, seconds: float) -> float:
    times: list[float] = []
    while len(times) < 4 or sum(times) < seconds:
        start = time.perf_counter()
        jax.block_until_ready(compiled(*inputs))
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times[1:])


def check_results(weft: Path, folder: Path, wanted: list[Any]) -> None:
    weft_command(weft, "run", folder, "-o", str(folder))
    for index, want in enumerate(np.asarray(result, np.float64) for result in wanted):
        error = np.linalg.norm((np.load(folder / f"out{index}.npy") - want).ravel())
        if not error <= TOLERANCE * np.linalg.norm(want.ravel()):
            sys.exit(f"{folder.name}: result {index} differs from XLA's")


def race(weft: Path, program: Any, folder: Path, seconds: float) -> tuple[Timing, Timing]:
    """Returns Weft's timing and XLA's. The two take turns, so that both meet the same machine."""
    function, inputs = program()
    traced = jax.jit(function, keep_unused=True).trace(*inputs)
    lowered = traced.lower()
    folder.mkdir(parents=True, exist_ok=True)
    # Lowered for a GPU, it could name kernels of jaxlib's own.
    (folder / "program.mlir").write_text(traced.lower(lowering_platforms=("cpu",)).as_text())
    for index, array in enumerate(jax.tree.leaves(inputs)):
        np.save(folder / f"in{index}.npy", array)
    start = time.perf_counter()
    compiled = lowered.compile()
    compile_ms = 1e3 * (time.perf_counter() - start)
    inputs = jax.device_put(inputs)
    check_results(weft, folder, jax.tree.leaves(compiled(*inputs)))
    rounds = [
        (time_weft(weft, folder, seconds), time_xla(compiled, inputs, seconds))
        for _ in range(ROUNDS)
    ]
    ours = Timing(
        statistics.median(own.run_us for own, _ in rounds),
        statistics.median(own.compile_ms for own, _ in rounds),
    )
    return ours, Timing(statistics.median(theirs for _, theirs in rounds), compile_ms)


def draw_chart(ratios: dict[str, Ratios], path: Path) -> None:
    import matplotlib.pyplot as plt

    real = {program.__name__ for program in applications.SUITE}
    names = sorted(ratios, key=lambda name: (name in real, ratios[name][0]))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "weft", "font.size": 9})
    figure, panels = plt.subplots(1, 2, sharey=True, figsize=(9, 1 + 0.22 * len(names)))
    for which, (panel, title) in enumerate(zip(panels, ("Run time", "Compile time"), strict=True)):
        values = [ratios[name][which] for name in names]
        colours = ["#2d8a5f" if name in real else "#3b78b5" for name in names]
        bars = panel.barh(names, [value - 1 for value in values], left=1, color=colours)
        panel.bar_label(bars, [f"{value:.2f}" for value in values], padding=3)
        panel.set_xscale("log")
        panel.set_xlim(min(*values, 1) / 2, 2 * max(values))
        panel.set_xticks([1, 10], ["1x", "10x"])
        panel.margins(y=0.01)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_title(f"{title}: XLA's over Weft's")
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None})


def summary(ratios: list[float]) -> str:
    mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
    return f"mean {mean:.2f}x, median {median:.2f}x, worst {min(ratios):.2f}x"


def race_suite(options: argparse.Namespace, title: str, suite: list[Any]) -> dict[str, Ratios]:
    ratios = {}
    for program in suite:
        name = program.__name__
        if options.names and name not in options.names:
            continue
        ours, theirs = race(options.weft, program, options.folder / name, options.seconds)
        ratios[name] = (theirs.run_us / ours.run_us, theirs.compile_ms / ours.compile_ms)
        print(
            f"{name:22}{ours.run_us:10.0f}{theirs.run_us:10.0f}{ratios[name][0]:7.2f}"
            f"{ours.compile_ms:9.1f}{theirs.compile_ms:9.1f}{ratios[name][1]:7.2f}",
            flush=True,
        )
    if ratios:
        runs, compiles = (list(column) for column in zip(*ratios.values(), strict=True))
        print(f"{title}: run time {summary(runs)}; compile time {summary(compiles)}")
    return ratios


def race_all(options: argparse.Namespace) -> None:
    print(f"JAX {jax.__version__:18}   weft us    XLA us  ratio  weft ms   XLA ms  ratio")
    ratios = race_suite(options, "kernels", programs.SUITE)
    ratios |= race_suite(options, "whole programs", applications.SUITE)
    if not ratios:
        sys.exit("no program has any of those names")
    if options.chart and importlib.util.find_spec("matplotlib"):
        draw_chart(ratios, options.chart)
    elif options.chart:
        print("matplotlib is not installed, so no chart was drawn")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weft", type=Path)
    parser.add_argument("names", nargs="*", help="of programs; all if none is given")
    parser.add_argument("--folder", type=Path, default=Path("build/bench/programs"))
    parser.add_argument("--seconds", type=float, default=0.25, help="for a side in each round")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    parser.add_argument("--backend", choices=("cpu", "cuda"), default="cpu", help="of both sides")
    options = parser.parse_args()
    os.environ["WEFT_BACKEND"] = options.backend
    jax.config.update("jax_platforms", options.backend)
    if options.backend == "cuda":
        # Left alone, XLA takes most of the GPU's memory, and multiplies f32 as tf32.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        jax.config.update("jax_default_matmul_precision", "highest")
    race_all(options)


if __name__ == "__main__":
    main()
