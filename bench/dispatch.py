"""What JAX's smallest calls cost on XLA's CPU and on the plugin, in microseconds of CPU time.

Each figure is the best of several batches, with the two taking turns. A first run compiles every
op, in a process of its own that has an empty disk cache.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

PLATFORMS = ("cpu", "weft")
BATCHES, BATCH_MICROSECONDS, FIRST_RUNS = 25, 5000, 2


def op_by_op(x: jax.Array) -> jax.Array:
    """Some thirty distinct ops, as a script has before anyone thinks of jit."""
    rows = jnp.outer(x, x) + jnp.eye(len(x))
    scaled = (rows - rows.mean(0)) / (rows.std(0) + 1)
    noise = jax.random.normal(jax.random.key(0), scaled.shape)
    scores = jax.nn.softmax(jnp.tanh(scaled @ noise.T))
    kept = jnp.where(scores > 0.1, scores, 0).at[0].set(1)
    return jnp.sort(jnp.concatenate([kept[1:, 2], jnp.cumsum(kept.max(1))])).block_until_ready()


def cases(platform: str) -> dict[str, Callable[[], object]]:
    device, host = jax.devices(platform)[0], np.arange(8, dtype=np.float32)
    x = jax.device_put(host, device)
    many = [x + i for i in range(32)]
    one, each = jax.jit(lambda x: x + 1), jax.jit(lambda xs: [x + 1 for x in xs])
    return {
        "jitted call": lambda: one(x),
        "call and block": lambda: one(x).block_until_ready(),
        "call and np.asarray": lambda: np.asarray(one(x)),
        "call on a NumPy array": lambda: one(host),
        "32 arrays in, 32 out": lambda: each(many),
        "x + x": lambda: x + x,
        "device_put": lambda: jax.device_put(host, device),
        "op by op, later": lambda: op_by_op(x),
    }


def microseconds(call: Callable[[], object], count: int) -> float:
    start = time.process_time()
    for _ in range(count):
        call()
    return (time.process_time() - start) / count * 1e6


def warm(platform: str, call: Callable[[], object]) -> float:
    with jax.default_device(jax.devices(platform)[0]):
        call()
        return microseconds(call, math.ceil(BATCH_MICROSECONDS / microseconds(call, 3)))


def first_run(platform: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"JAX_PLATFORMS": platform, "WEFT_CACHE": cache}
        return float(subprocess.check_output([sys.executable, __file__, "first"], env=settings))


def print_row(name: str, rounds: list[list[float]]) -> None:
    xla, weft = map(min, zip(*rounds, strict=True))
    print(f"{name:24}{xla:12.1f}{weft:12.1f}{xla / weft:8.2f}", flush=True)


def main() -> None:
    if sys.argv[1:] == ["first"]:
        print(microseconds(lambda: op_by_op(jnp.arange(8.0)), 1))
        return
    print(f"{'':24}{'XLA':>12}{'Weft':>12}{'ratio':>8}")
    sides = {platform: cases(platform) for platform in PLATFORMS}
    for name in sides["cpu"]:
        print_row(name, [[warm(p, sides[p][name]) for p in PLATFORMS] for _ in range(BATCHES)])
    print_row("op by op, first run", [list(map(first_run, PLATFORMS)) for _ in range(FIRST_RUNS)])


if __name__ == "__main__":
    main()
