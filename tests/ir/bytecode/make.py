"""Writes the files that the bytecode reader's tests and its fuzzer start from.

    python tests/ir/bytecode/make.py

Those that Weft accepts go into tests/fuzz/seeds/bytecode. Beside this file go those it refuses,
and the text that jaxlib itself reads in the others, for the tests to compare with. The checked-in
ones are from JAX 0.12.2, with the package flatbuffers. The tests name lines of this file.
"""

from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src import effects
from jax._src.interpreters import mlir
from jax.extend.core import Primitive
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxlib import _jax
from jaxlib.mlir.dialects import stablehlo

HERE = Path(__file__).parent
SEEDS = HERE.parent.parent / "fuzz" / "seeds" / "bytecode"

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
jax.config.update("jax_traceback_in_locations_limit", 1)


def f32(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def arrays(image, rows):
    kernel = np.arange(12, dtype=np.float32).reshape(2, 2, 1, 3) / 7
    layout = ("NHWC", "HWIO", "NCHW")
    features = lax.conv_general_dilated(image, kernel, (2, 1), "SAME", dimension_numbers=layout)
    picked = rows.at[np.array([2, 0])].get(mode="promise_in_bounds")
    masked = lax.select(np.arange(10).reshape(2, 5) % 3 == 0, picked, lax.rev(picked, (1,)))
    product = lax.dot(masked, rows.T)
    grown = lax.while_loop(lambda x: x[0, 0] < 9, lambda x: lax.exp(x), product)
    return {"features": features, "rows": -rows, "sorted": lax.sort(grown)}


def newer(x, y):
    product = lax.dot(x, y, precision=lax.DotAlgorithmPreset.TF32_TF32_F32)
    tagged = jax.ffi.ffi_call("mine", x)(x, count=np.int32(-3), scale=np.float32(1.5), on=True)
    return lax.erf(product), lax.top_k(tagged, 2)


def sharded(mesh):
    def local(block):
        return lax.psum(block, "a") + lax.ppermute(block, "b", [(0, 1), (1, 0)])

    def function(x):
        loose = NamedSharding(mesh, P(P.UNCONSTRAINED, "b"))
        x = lax.with_sharding_constraint(x, loose)
        return jax.shard_map(local, mesh=mesh, in_specs=P("a", "b"), out_specs=P("a", "b"))(x)

    return jax.jit(function, in_shardings=NamedSharding(mesh, P(("a", "b"))))


def refused(x):
    return jax.ffi.ffi_call("theirs", x)(x)


def exported(unused, x, key, y):
    return x - y + lax.platform_dependent(cpu=lambda: 10.0, default=lambda: 20.0)


def ordered(x):
    return -EFFECTFUL.bind(x)


def pass_token(context, x):
    context.set_tokens_out(context.tokens_in)
    return [x]


@dataclass(frozen=True)
class Ordered(effects.Effect):
    """JAX's own ordered effects are callbacks, which it does not export."""


effects.lowerable_effects.add_type(Ordered)
effects.ordered_effects.add_type(Ordered)
EFFECTFUL = Primitive("effectful")
EFFECTFUL.def_effectful_abstract_eval(lambda x: (x, {Ordered()}))
mlir.register_lowering(EFFECTFUL, pass_token)


def serialize(traced, version):
    lowered = traced.lower(lowering_platforms=("cuda",))
    return _jax.mlir.serialize_portable_artifact(lowered.compiler_ir(), version, True)


def write_bytecode(name, traced, version):
    data = serialize(traced, version)
    (SEEDS / f"{name}.mlirbc").write_bytes(data)
    with mlir.make_ir_context() as context:
        module = stablehlo.deserialize_portable_artifact(context, data)
        (HERE / f"{name}.mlir").write_text(module.operation.get_asm(enable_debug_info=True))


def write_export(path, function, *arguments, platforms=("cpu",)):
    export = jax.export.export(jax.jit(function), platforms=platforms)
    path.write_bytes(export(*arguments).serialize())


def main():
    newest = stablehlo.get_current_version()
    mesh = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Auto,) * 2)
    donating = jax.jit(arrays, donate_argnums=1)
    write_bytecode("arrays", donating.trace(f32(1, 4, 5, 1), f32(3, 5)), "1.0.0")
    write_bytecode("newer", jax.jit(newer).trace(f32(3, 3), f32(3, 3)), newest)
    write_bytecode("sharded", sharded(mesh).trace(f32(4, 4)), "1.13.7")
    write_bytecode("mesh_groups", sharded(mesh).trace(f32(4, 4)), newest)
    (HERE / "refused.mlirbc").write_bytes(serialize(jax.jit(refused).trace(f32(2)), "1.13.7"))
    arguments = f32(5), f32(2), jax.random.key(0), f32(2)
    write_export(SEEDS / "kept.jaxexport", exported, *arguments, platforms=("tpu", "cpu"))
    write_export(SEEDS / "ordered.jaxexport", ordered, f32(2))
    write_export(HERE / "symbolic.jaxexport", jnp.sin, f32(*jax.export.symbolic_shape("batch, 2")))


if __name__ == "__main__":
    main()
