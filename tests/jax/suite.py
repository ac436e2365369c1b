"""Runs the tests of a checkout of JAX on the plugin, with one generated case each.

It fails on a crash, on a hang, on a failure that expected/FILE.txt does not list, and on a listed
test that passes. The outcome of each test, with its traceback, is kept in the folder of results.
"""

import argparse
import collections
import fnmatch
import json
import os
import select
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
FILES = """lax lax_numpy* lax_control_flow lax_autodiff linalg fft random* nn api
debugging_primitives python_callback pjit shard_map pmap""".split()  # noqa: SIM905
FINE = ("passed", "skipped")


def read_expected(stem):
    """Maps each pattern to its reason: the nearest line above it that starts with '#'."""
    path, reasons, reason = HERE / "expected" / f"{stem}.txt", {}, None
    for line in path.read_text().splitlines() if path.exists() else []:
        if line.startswith("#"):
            reason = line
        elif line and not reason:
            sys.exit(f"{path}: {line} has no reason above it")
        elif line:
            reasons[line] = reason
    return reasons


def events_from(descriptor, seconds):
    """Ends with the worker, or raises TimeoutError if that is silent for so long."""
    pending = b""
    while select.select([descriptor], [], [], seconds)[0]:
        if not (more := os.read(descriptor, 1 << 16)):
            return
        *lines, pending = (pending + more).split(b"\n")
        yield from map(json.loads, lines)
    raise TimeoutError


def start_worker(path, job, options, log):
    reading, writing = os.pipe()
    settings = {"JAX_PLATFORMS": options.platform, "JAX_NUM_GENERATED_CASES": "1"}
    worker = subprocess.Popen(
        [sys.executable, HERE / "worker.py", path, str(writing)],
        env=os.environ | settings | {"WEFT_CACHE": os.environ.get("WEFT_CACHE", "off")},
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        pass_fds=[writing],
    )
    os.close(writing)
    worker.stdin.write(json.dumps(job).encode())
    worker.stdin.close()
    return worker, reading


def run_worker(path, job, options, outcomes):
    """Adds to the outcomes. Returns whether a test stopped the worker, and others may be left."""
    log_path = options.results / f"{path.stem}.log"
    with log_path.open("w") as log:
        worker, reading = start_worker(path, job | {"done": list(outcomes)}, options, log)
    running, stop = None, "crashed"
    try:
        for event in events_from(reading, options.timeout):
            running = event.get("started")
            if not running:
                outcomes[event["ended"]] = [event["outcome"], event["detail"]]
    except TimeoutError:
        stop = "hung"
        worker.terminate()  # it prints its threads' stacks
    os.close(reading)
    if worker.wait() or running:
        tail = log_path.read_text(errors="replace")[-6000:]
        outcomes[running or "(outside any test)"] = [stop, tail]
    return running is not None


def run_file(path, options):
    """Returns the outcomes of the tests that it ran, and keeps them with those of earlier runs."""
    kept = options.results / f"{path.stem}.json"
    earlier = json.loads(kept.read_text()) if kept.exists() else {}
    failed = [name for name, (outcome, _) in earlier.items() if outcome not in FINE]
    job = {"pattern": options.pattern, "only": failed if options.failed else None}
    outcomes = {}
    while run_worker(path, job, options, outcomes):
        pass
    is_partial = options.failed or options.pattern
    earlier = {name: old for name, old in earlier.items() if is_partial and " " not in name}
    kept.write_text(json.dumps(earlier | outcomes, indent=1))
    return outcomes


def report(stem, outcomes, expected):
    """Prints what is not as expected, and returns how much that is."""
    counts, surprises = collections.Counter(), 0
    for name, (outcome, detail) in outcomes.items():
        is_listed = any(fnmatch.fnmatchcase(name, pattern) for pattern in expected)
        if is_listed and outcome == "failed":
            outcome = "failed as expected"
        elif outcome not in FINE or (name in expected and outcome == "passed"):
            surprises += 1
            errors = [line for line in detail.splitlines() if "Error" in line and line[0] != " "]
            summary = errors[-1][:200] if errors else ""
            print(f"{stem} {name} {outcome}{', though listed' if is_listed else ''}: {summary}")
        counts[outcome] += 1
    print(f"== {stem}:", ", ".join(f"{n} {outcome}" for outcome, n in counts.items()), flush=True)
    return surprises


def main():
    parser = argparse.ArgumentParser(prog="./dev jax", description=__doc__)
    parser.add_argument("checkout", type=Path, help="of JAX, at the version that is installed")
    parser.add_argument("files", nargs="*", default=FILES, help="such as api, for api_test.py")
    parser.add_argument("-k", dest="pattern", default="", help="only tests that match this regex")
    parser.add_argument("--failed", action="store_true", help="only those that failed last time")
    parser.add_argument("--platform", default="weft", help="cpu shows what XLA passes")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one test")
    parser.add_argument("--results", type=Path, default=Path("build/jax-tests"))
    options = parser.parse_args()
    options.results /= options.platform
    options.results.mkdir(parents=True, exist_ok=True)
    surprises = 0
    for name in options.files:
        paths = sorted((options.checkout / "tests").glob(f"{name}_test.py"))
        if not paths:
            sys.exit(f"{options.checkout} has no tests/{name}_test.py")
        for path in paths:
            stem = path.stem.removesuffix("_test")
            expected = read_expected(stem) if options.platform == "weft" else {}
            surprises += report(stem, run_file(path, options), expected)
    return surprises > 0


if __name__ == "__main__":
    sys.exit(main())
