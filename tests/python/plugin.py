"""JAX programs on the plugin, with XLA's CPU or NumPy as the reference."""

import contextlib
import gc
import io
import os
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import weft
from jax.experimental import checkify, io_callback, serialize_executable
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

jax.config.update("jax_platforms", "weft")
jax.config.update("jax_num_cpu_devices", 4)
RANDOM = np.random.default_rng(0)
USER_OF_SCALE = r"""
#include "scale.h"
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    float x[] = {10, 20}, y[2];
    void *workspace = aligned_alloc(WF_WORKSPACE_ALIGNMENT, scale_workspace_bytes(NULL));
    return scale_run(x, y, workspace, NULL) || printf("%g %g\n", y[0], y[1]) < 0;
}
"""


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def aligned(count):
    memory = np.zeros(count + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:count]


def run_python(code, **environment):
    kept = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=kept | environment, capture_output=True, text=True)


class Case(unittest.TestCase):
    def assert_as_on_xla(self, function, *args):
        got = jax.jit(function)(*args)
        wanted = jax.jit(function)(*jax.device_put(args, jax.devices("cpu")[0]))
        for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
            self.assertEqual((ours.device.platform, theirs.device.platform), ("weft", "cpu"))
            assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


class Arrays(Case):
    def test_each_type_goes_there_and_back(self):
        types = "bool int4 uint16 int32 uint64 float8_e4m3fn bfloat16 float64 complex64 complex128"
        with jax.enable_x64(True):
            for name in types.split():
                host = np.array([[0, 1, 1], [1, 0, 1]]).astype(getattr(jnp, name))
                back = np.asarray(jnp.asarray(host).T)
                self.assertEqual(back.dtype, host.dtype)
                assert_array_equal(back, host.T)

    def test_strided_host_arrays(self):
        for dtype in np.int8, np.float32, np.complex64:
            x = np.arange(60).reshape(3, 4, 5).astype(dtype)
            for view in x.T, x[::-1, ::2], x[:, 1], np.broadcast_to(x[0, 0], (2, 5)), x[:0]:
                assert_array_equal(jax.device_put(view), view)

    def test_numpy_shares_memory_both_ways(self):
        x = jnp.arange(64.0)
        self.assertEqual(np.asarray(x).ctypes.data, x.unsafe_buffer_pointer())
        host = aligned(64)
        self.assertEqual(jax.device_put(host).unsafe_buffer_pointer(), host.ctypes.data)

    def test_a_numpy_view_outlives_its_array(self):
        x = jnp.arange(64.0)
        view = np.asarray(x)
        x.delete()
        jnp.zeros(64).block_until_ready()
        assert_array_equal(view, np.arange(64))

    def test_dlpack_shares_memory_both_ways(self):
        x = jnp.arange(64.0)
        self.assertEqual(np.from_dlpack(x).ctypes.data, x.unsafe_buffer_pointer())
        host = normal(4, 6)
        shared = jnp.from_dlpack(host)
        self.assertEqual(shared.device.platform, "weft")
        self.assertEqual(shared.unsafe_buffer_pointer(), host.ctypes.data)
        assert_array_equal(jnp.from_dlpack(host.T) + 1, host.T + 1)

    def test_donation_reuses_memory(self):
        x = jnp.arange(1024.0)
        address = x.unsafe_buffer_pointer()
        y = jax.jit(lambda x: x + 1, donate_argnums=0)(x)
        self.assertTrue(x.is_deleted())
        self.assertEqual(y.unsafe_buffer_pointer(), address)

    def test_donation_leaves_what_numpy_sees(self):
        step = jax.jit(lambda x: x + 1, donate_argnums=0)
        host, x = aligned(64), jnp.zeros(64)
        view = np.asarray(x)
        assert_array_equal(step(jax.device_put(host)) + step(x), np.full(64, 2))
        self.assertFalse(host.any() or view.any())

    def test_a_result_goes_to_the_memory_asked_for(self):
        host = jax.device_put(0).sharding.with_memory_kind("pinned_host")
        first, second = jax.jit(lambda x: (x + 1, x + 2), out_shardings=(None, host))(1.0)
        self.assertEqual((first.sharding.memory_kind, second.sharding), ("device", host))
        self.assertEqual((float(first), float(second)), (2, 3))

    def test_memory_is_given_back(self):
        gc.collect()
        before = jax.devices()[0].memory_stats()["bytes_in_use"]
        x = jnp.ones(1 << 18) * 2
        self.assertGreaterEqual(x.device.memory_stats()["bytes_in_use"], before + x.nbytes)
        del x
        self.assertLess(jax.devices()[0].memory_stats()["bytes_in_use"], before + 4096)


class Programs(Case):
    def test_training_step(self):
        def loss(w, x, seed):
            noise = jax.random.normal(jax.random.key(seed), x.shape)
            _, sums = jax.lax.scan(lambda h, x: (jnp.tanh(h @ w + x), h.sum()), x[0], x + noise)
            return sums.sum()

        self.assert_as_on_xla(jax.value_and_grad(loss), normal(8, 8) / 4, normal(5, 8), 3)

    def test_linear_algebra_with_and_without_lapack(self):
        def solve(a):
            spectrum = jnp.sort(jnp.abs(jnp.linalg.eigvals(a)))
            return jnp.linalg.solve(a, a[0]), jnp.linalg.svdvals(a), spectrum

        self.assert_as_on_xla(solve, normal(6, 6) + 4 * np.eye(6, dtype=np.float32))

    def test_what_is_made_for_the_cpu_runs(self):
        self.assertEqual(jax.jit(lambda: jax.lax.platform_dependent(cpu=lambda: 7))(), 7)
        exported = jax.export.export(jax.jit(jnp.sin))(np.float32(0))
        self.assertEqual(exported.platforms, ("cpu",))
        self.assertEqual(exported.call(np.float32(0)), 0)

    def test_a_sink_keeps_its_operand_computed(self):
        def sunk(x):
            jax.lax.dce_sink(jnp.tanh(x), prevent_mlir_dce=True)
            return x

        compiled = jax.jit(sunk).lower(2.0).compile()
        self.assertIn("tanh", compiled.as_text())
        self.assertEqual(compiled(2.0), 2)

    def test_threads(self):
        step = jax.jit(lambda x, y: x + y, donate_argnums=0)
        one = jnp.ones(16)

        def count(size):
            x = jnp.zeros((size, 16))
            for _ in range(200):
                x = step(x, one)
            return float(x.mean())

        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(list(pool.map(count, [1, 2, 1, 2])), [200] * 4)

    def test_a_refusal_names_the_users_line(self):
        call = jax.ffi.ffi_call("no_such_target", jax.ShapeDtypeStruct((), np.float32))
        line = sys._getframe().f_lineno + 2
        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, f"no_such.*plugin.py:{line}"):
            jax.jit(lambda x: call(x))(1.0)

    def test_running_out_of_memory_is_an_exception(self):
        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "RESOURCE_EXHAUSTED"):
            jnp.ones((1 << 23, 1 << 23), np.uint8).block_until_ready()

    def test_a_compiled_program_describes_itself(self):
        x = jnp.ones((64, 64))
        compiled = jax.jit(lambda a, b: a + b @ b, donate_argnums=0).lower(x, x).compile()
        self.assertIn("dot", compiled.as_text())
        self.assertGreaterEqual(compiled.cost_analysis()["flops"], 2 * 64**3)
        memory = compiled.memory_analysis()
        self.assertEqual(memory.argument_size_in_bytes, 2 * x.nbytes)
        self.assertEqual(memory.output_size_in_bytes, x.nbytes)
        self.assertGreater(memory.generated_code_size_in_bytes, 0)

    def test_a_serialised_executable_loads(self):
        compiled = jax.jit(lambda x: x * 2).lower(1.0).compile()
        parts = serialize_executable.serialize(compiled)
        devices = jax.devices()[:1]
        loaded = serialize_executable.deserialize_and_load(*parts, execution_devices=devices)
        self.assertEqual(loaded(4.0), 8)


class Callbacks(Case):
    def test_prints_keep_their_order(self):
        def body(i, total):
            jax.debug.print("{} {}", i, total, ordered=True)
            return total + i

        with contextlib.redirect_stdout(io.StringIO()) as output:
            jax.lax.fori_loop(1, 4, body, 0)
            jax.effects_barrier()
        self.assertEqual(output.getvalue(), "1 0\n2 1\n3 3\n")

    def test_each_callback_is_its_own(self):
        seen = []

        def function(x):
            io_callback(seen.append, None, x)
            return jax.pure_callback(np.transpose, x.T, x) + jax.pure_callback(np.sum, x[0, 0], x)

        x = normal(2, 3)
        jitted = jax.jit(function)
        assert_allclose(jitted(x), x.T + x.sum(), rtol=1e-6)
        gc.collect()
        jitted(x + 1)
        assert_array_equal(seen, [x, x + 1])

    def test_an_exception_fails_the_call(self):
        def fail(_):
            raise KeyError("no such thing")

        with self.assertLogs(), self.assertRaisesRegex(Exception, "plugin.py.*no such thing"):
            jax.jit(lambda x: jax.pure_callback(fail, x, x))(1.0)

    def test_checkify(self):
        error, _ = jax.jit(checkify.checkify(jnp.log, checkify.float_checks))(-1.0)
        self.assertIn("nan generated", error.get())


class Devices(Case):
    def setUp(self):
        self.mesh = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Auto,) * 2)

    def test_the_compiler_chooses_a_results_sharding(self):
        x, w = normal(8, 4), normal(4, 6)
        mesh = jax.sharding.Mesh(np.array(jax.devices())[[[3, 1], [0, 2]]], ("a", "b"))
        shardings = NamedSharding(mesh, P("b")), NamedSharding(mesh, P(None, "a"))
        y = jax.jit(jnp.matmul)(*jax.device_put((x, w), shardings))
        self.assertEqual(y.sharding.spec, P("b", "a"))
        assert_allclose(y, x @ w, rtol=1e-5, atol=1e-6)

    def test_one_device_of_several(self):
        x = jax.device_put(np.arange(4), jax.devices()[2]) + 1
        self.assertEqual(x.device.id, 2)
        assert_array_equal(jax.device_put(x, jax.devices()[1]), [1, 2, 3, 4])

    def test_shard_map_and_pmap(self):
        x = normal(4, 6)
        total = jax.shard_map(
            lambda x: jax.lax.psum(x, "a"), mesh=self.mesh, in_specs=P("a"), out_specs=P()
        )
        assert_allclose(jax.jit(total)(x), x[:2] + x[2:])
        assert_allclose(jax.pmap(lambda x: jax.lax.pmax(x, "i"), "i")(x), [x.max(0)] * 4)

    def test_unreduced_terms_cross_between_programs(self):
        x, w = normal(4, 6), normal(6, 2)
        with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"), (AxisType.Explicit,) * 2)):
            blocks = jax.device_put((x, w), (P(None, "a"), P("a")))
            terms = jnp.matmul(*blocks, out_sharding=P(unreduced={"a"}))
            assert_allclose(terms.addressable_shards[0].data, x[:, :3] @ w[:3], atol=1e-5)
            total = jax.shard_map(lambda term: jax.lax.psum(term, "a"), out_specs=P())
            assert_allclose(jax.jit(total)(terms), x @ w, atol=1e-5)

    def test_each_device_calls_back(self):
        seen = []
        report = jax.shard_map(
            lambda x: jax.debug.callback(lambda x: seen.append(int(x[0])), x),
            mesh=self.mesh,
            in_specs=P(("a", "b")),
            out_specs=None,
        )
        jax.jit(report)(np.arange(4))
        self.assertEqual(sorted(seen), [0, 1, 2, 3])

    def test_a_partitioned_callback_gets_each_block(self):
        seen = []
        x = jax.device_put(np.arange(4), NamedSharding(self.mesh, P("a")))
        jax.jit(lambda x: jax.debug.callback(seen.append, x * 2, partitioned=True))(x)
        self.assertEqual(sorted(block.tolist() for block in seen), [[0, 2]] * 2 + [[4, 6]] * 2)

    def run_on_stand_in(self, code, **settings):
        stand_in = weft.LIBRARY_DIR / "tests" / "standin"  # of a development build
        if not (stand_in / "libcuda.so.1").exists():
            self.skipTest("the stand-in driver is not built")
        settings |= {"WEFT_BACKEND": "cuda", "STANDIN_DEVICES": "2", "CUDA_VISIBLE_DEVICES": "0,1"}
        return run_python(code, JAX_PLATFORMS="weft", LD_LIBRARY_PATH=str(stand_in), **settings)

    def test_gpus_offload_to_the_host(self):
        code = Path(__file__).with_name("offload.py").read_text()
        ran = self.run_on_stand_in(code, WEFT_MEMORY_LIMIT="11000")
        self.assertEqual(ran.stdout, "trained\n", ran.stderr)

    def test_gpus_on_the_stand_in(self):
        code = """if True:
            import jax, numpy as np
            x = jax.pmap(lambda x: jax.lax.psum(x * 2, "i"), "i")(np.arange(6.0).reshape(3, 2).T)
            print(jax.devices()[1].device_kind[:12], jax.pure_callback(np.negative, x[1], x[1]))"""
        ran = self.run_on_stand_in(code)
        self.assertEqual(ran.stdout, "Stand-in GPU [ -2. -10. -18.]\n", ran.stderr)


class Package(Case):
    def test_installing_leaves_the_default_and_the_disk_cache_serves(self):
        code = """if True:
            import jax
            print(jax.default_backend(), len(jax.devices("weft")))
            jax.device_put(1.0, jax.devices("weft")[1]) + 1"""
        with tempfile.TemporaryDirectory() as cache:
            settings = {"WEFT_CPU_DEVICES": "3", "WEFT_CACHE": cache, "WEFT_LOG": "cache"}
            first, second = run_python(code, **settings), run_python(code, **settings)
        self.assertEqual(first.stdout, "cpu 3\n", first.stderr)
        self.assertNotIn("hit", first.stderr)
        self.assertIn("hit", second.stderr)

    def test_the_command(self):
        version = subprocess.check_output([sys.executable, "-m", "weft", "--version"], text=True)
        self.assertIn(version.strip(), jax.devices()[0].client.platform_version)

    def test_an_exported_function_links_and_runs(self):
        weights = jnp.array([2.0, 3.0])
        with tempfile.TemporaryDirectory() as folder:
            files = weft.export(lambda x: x * weights + 1, weights, path=Path(folder, "scale"))
            source, program = Path(folder, "main.c"), Path(folder, "main")
            source.write_text(USER_OF_SCALE)
            flags = files.compile_flags + files.link_flags
            subprocess.run(["cc", source, *flags, "-o", program], check=True)
            self.assertEqual(subprocess.check_output(program, text=True), "21 61\n")
            with self.assertRaisesRegex(weft.Error, "not-a-name"):
                weft.export(jnp.sin, 1.0, path=Path(folder, "not-a-name"))

    def test_activations_are_rounded_to_a_127th_of_their_block(self):
        x = np.float32([[127, 2.25, -508, 7], [0, 0, 254, -63.5]])
        wanted = np.float32([[127, 2, -508, 8], [0, 0, 254, -64]])
        assert_array_equal(weft.quantize_activations(x, block=2), wanted)
        gradient = jax.grad(lambda x: jnp.sum(weft.quantize_activations(x, 0, 2) ** 2))
        assert_array_equal(jax.jit(gradient)(x.T), 2 * wanted.T)
        with self.assertRaisesRegex(ValueError, "a block of 32 does not divide axis 1"):
            weft.quantize_activations(x)

    def test_a_profile_names_python_lines(self):
        line = sys._getframe().f_lineno + 1
        profile = weft.profile(lambda x: x @ x.T, normal(64, 32), seconds=0.01)
        self.assertGreater(profile.ceilings["gb_per_s"], 0)
        self.assertTrue(any(f"plugin.py:{line}" in kernel["source"] for kernel in profile.kernels))
        self.assertIn(f"plugin.py:{line}", str(profile))


if __name__ == "__main__":
    unittest.main()
