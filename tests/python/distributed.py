"""JAX in a job of two processes with two devices each. With no arguments it starts them."""

import socket
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

X = np.random.default_rng(0).normal(size=(8, 6)).astype(np.float32)
W = np.random.default_rng(1).normal(size=(6, 4)).astype(np.float32)


def check_devices(rank):
    assert (jax.process_index(), jax.process_count()) == (rank, 2)
    assert [(device.id, device.process_index) for device in jax.devices()] == [
        (0, 0),
        (1, 0),
        (2, 1),
        (3, 1),
    ]
    assert [device.id for device in jax.local_devices()] == [2 * rank, 2 * rank + 1]
    assert {device.platform for device in jax.devices()} == {"weft"}
    assert (jnp.arange(3) + rank).sum() == 3 + 3 * rank


def check_training(rank, mesh):
    rows = NamedSharding(mesh, P("data"))
    x = jax.make_array_from_process_local_data(rows, X[4 * rank : 4 * rank + 4])
    w = jax.device_put(W, NamedSharding(mesh, P(None, "model")))
    step = jax.jit(lambda w, x: w - jax.grad(lambda w: jnp.mean((x @ w) ** 2))(w), donate_argnums=0)
    w = step(w, x)
    assert len(w.addressable_shards) == 2 and not x.is_fully_addressable
    expected = W - 2 * X.T @ (X @ W) / 32
    assert_allclose(multihost_utils.process_allgather(w, tiled=True), expected, atol=1e-5)


def check_collectives(rank):
    shuffled = Mesh(np.array(jax.devices())[[2, 0, 3, 1]], "i")
    x = jax.make_array_from_callback(X.shape, NamedSharding(shuffled, P("i")), X.__getitem__)
    ring = [(i, (i + 1) % 4) for i in range(4)]
    shift = jax.shard_map(
        lambda x: jax.lax.ppermute(x, "i", ring), mesh=shuffled, in_specs=P("i"), out_specs=P("i")
    )
    for shard in jax.jit(shift)(x).addressable_shards:
        assert_array_equal(shard.data, np.roll(X, 2, axis=0)[shard.index])
    sums = jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")(np.arange(2) + 2 * rank)
    assert_array_equal(sums, [6, 6])
    assert multihost_utils.broadcast_one_to_all(np.int32(5 + rank)) == 5
    multihost_utils.sync_global_devices("here")


def check_callbacks(rank, mesh):
    """One process has compiled more of them than the other."""
    seen = []
    if rank == 0:
        jax.jit(lambda: jax.debug.callback(lambda: None))()

    def note(x):
        jax.debug.callback(seen.append, jax.lax.psum(x.sum(), "data"))
        return x

    x = jax.device_put(np.ones(4, np.float32), NamedSharding(mesh, P("data")))
    jax.jit(jax.shard_map(note, mesh=mesh, in_specs=P("data"), out_specs=P("data")))(x)
    assert seen == [4, 4], seen


def check_programs_of_one_process(rank):
    for devices in jax.devices()[2:], jax.devices()[3:]:
        sharding = NamedSharding(Mesh(np.array(devices), "i"), P("i"))
        y = jax.jit(lambda: jnp.arange(4.0), out_shardings=sharding)()
        assert len(y.addressable_shards) == rank * len(devices)
        if rank:
            assert_array_equal(y, [0, 1, 2, 3])


def check_mismatch(rank, mesh):
    x = jax.device_put(X, NamedSharding(mesh, P("data")))
    try:
        jax.jit(lambda x: x.sum() + rank)(x).block_until_ready()
    except jax.errors.JaxRuntimeError as error:
        assert "the processes differ" in str(error), error
    else:
        raise AssertionError("two programs ran as one")
    assert_allclose(x.sum(), X.sum(), rtol=1e-5)


def work(address, rank):
    jax.config.update("jax_platforms", "weft")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_cpu_collectives_implementation", None)  # XLA's would listen elsewhere
    jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
    mesh = jax.make_mesh((2, 2), ("data", "model"), (AxisType.Auto,) * 2)
    check_devices(rank)
    check_training(rank, mesh)
    check_collectives(rank)
    check_callbacks(rank, mesh)
    check_programs_of_one_process(rank)
    check_mismatch(rank, mesh)


def start_job():
    with socket.socket() as holder:  # so that the system deals the port to nobody else
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        ranks = [subprocess.Popen([sys.executable, __file__, address, str(i)]) for i in (0, 1)]
        try:
            sys.exit(any(process.wait(timeout=300) for process in ranks))
        finally:
            for process in ranks:
                process.kill()


if len(sys.argv) > 1:
    work(sys.argv[1], int(sys.argv[2]))
else:
    start_job()
