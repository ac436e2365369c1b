"""JAX's offloading against XLA's CPU. plugin.py runs this on two GPUs too small for one stack."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name
from jax.experimental.compute_on import compute_on
from jax.sharding import Mesh, NamedSharding, SingleDeviceSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose

LAYERS, WIDTH = 96, 64
OFFLOAD = jax.checkpoint_policies.save_and_offload_only_these_names(
    names_which_can_be_saved=[],
    names_which_can_be_offloaded=["input", "product"],
    offload_src="device",
    offload_dst="pinned_host",
)


def layer(x, weights):
    weights = jax.device_put(weights, jax.memory.Space.Device)
    x = checkpoint_name(x, "input")
    return x + jnp.sin(checkpoint_name(x * weights, "product")) / 8, None


def loss(weights, x):
    return jax.lax.scan(jax.checkpoint(layer, policy=OFFLOAD), x, weights)[0].sum()


@compute_on("device_host")
@jax.jit
def noise(seed):
    return jax.random.uniform(jax.random.key(seed), (WIDTH,))


def update(_, rows):
    weights, gradient = jax.device_put(rows, jax.memory.Space.Device)
    return None, jax.device_put(weights - gradient, jax.memory.Space.Host)


def step(weights, seed):
    gradient = jax.grad(loss)(weights, noise(seed))
    return jax.lax.scan(update, None, (weights, gradient))[1]


def train(sharding):
    weights = np.linspace(-1, 1, LAYERS * WIDTH, dtype=np.float32).reshape(LAYERS, WIDTH)
    weights = jax.device_put(weights, sharding)
    compiled = jax.jit(step, out_shardings=sharding, donate_argnums=0)
    for seed in range(2):
        weights = compiled(weights, seed)
    assert weights.sharding.memory_kind == "pinned_host"
    return np.asarray(weights)


expected = train(SingleDeviceSharding(jax.devices("cpu")[0], memory_kind="pinned_host"))
split = NamedSharding(Mesh(jax.devices(), "x"), P(None, "x"), memory_kind="pinned_host")
assert_allclose(train(split), expected, atol=1e-5)
print("trained")
