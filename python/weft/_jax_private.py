"""Everything that touches JAX's private names. What is not for a Weft device passes unchanged.

JAX lowers for Weft just as it does for its own CPU, so every rule and library that knows "cpu"
serves, and Weft's reader knows the custom calls that those rules make.
"""

import contextvars
import copy
import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from weft import _callbacks

OLDEST_KNOWN, NEWEST_KNOWN = (0, 10, 2), (0, 12)  # any patch release of the newest
UNKNOWN_JAX = f"Weft knows JAX 0.10.2 to 0.12, and this is {jax.__version__}"

try:
    from jax._src import (
        array,
        compiler,
        dispatch,
        distributed,
        dlpack,
        mesh,
        sharding_impls,
        source_info_util,
        traceback_util,
        xla_bridge,
    )
    from jax._src.export import _export
    from jax._src.interpreters import mlir
    from jax._src.lib import _jax
    from jax._src.lib.mlir import ir
    from jax._src.lib.mlir.dialects import hlo
except ImportError as error:
    raise ImportError(f"{UNKNOWN_JAX}: {error}") from error


is_lowering_for_gpu = contextvars.ContextVar("is_lowering_for_gpu", default=False)


def lower_as_for_cpu(original: Callable, *args: Any, **options: Any) -> Any:
    is_for_gpu = False
    if "weft" in options.get("platforms", ()):
        platforms = tuple("cpu" if name == "weft" else name for name in options["platforms"])
        options |= {"platforms": platforms, "backend": None}
        is_for_gpu = jax.local_devices(backend="weft")[0].device_kind != "cpu"
    token = is_lowering_for_gpu.set(is_for_gpu)
    try:
        return original(*args, **options)
    finally:
        is_lowering_for_gpu.reset(token)


def lower_device_put(for_gpus: Callable, context: Any, *values: Any, **options: Any) -> Any:
    """JAX's rule for its CPU leaves out the moves between memories."""
    return for_gpus(context, *values, **options) if is_lowering_for_gpu.get() else values


def export_as_for_cpu(original: Callable) -> str:
    return "cpu" if original() == "weft" else original()


def run_outside_mesh(callback: Callable, *args: Any) -> Any:
    """A callback may be on the caller's thread, whose mesh is not for arrays on JAX's own CPU."""
    with (
        sharding_impls._internal_use_concrete_mesh(mesh.empty_concrete_mesh),
        mesh.use_abstract_mesh(mesh.empty_abstract_mesh),
    ):
        return callback(*args)


def with_callbacks_bound(
    module: ir.Module, callbacks: Sequence[Callable], devices: Any
) -> ir.Module:
    """A copy in which Weft's function stands in for XLA's, whose table a plugin cannot reach."""
    device_ids = [device.id for device in devices]
    attributes = [_callbacks.remember(callback, device_ids) for callback in callbacks]

    def bind(op: ir.Operation) -> ir.WalkResult:
        if target := _callbacks.CALL_NAMES.get(op.attributes["call_target_name"].value):
            index = op.attributes["mhlo.backend_config"]["index"].value
            del op.attributes["mhlo.backend_config"]
            op.attributes["call_target_name"] = ir.StringAttr.get(target)
            op.attributes["backend_config"] = ir.StringAttr.get(attributes[index])
        return ir.WalkResult.ADVANCE

    with module.context:
        bound = ir.Module.create(module.operation.location)
        for name in module.operation.attributes:
            bound.operation.attributes[name] = module.operation.attributes[name]
        for op in module.body:
            op.operation.clone(ir.InsertionPoint(bound.body))
        bound.operation.walk(bind, op_class=hlo.CustomCallOp)
    return bound


def result_memory_kinds(module: ir.Module) -> list[str]:
    results = ir.SymbolTable(module.operation)["main"].attributes.get("res_attrs", [])
    name = "mhlo.memory_kind"
    return [result[name].value if name in result else "" for result in results]


def compile_on_weft(
    original: Callable, backend: Any, module: ir.Module, devices: Any, options: Any, callbacks: Any
) -> Any:
    if any(kinds := result_memory_kinds(module)):
        options = copy.deepcopy(options)
        options.env_option_overrides = [("weft_result_memories", ",".join(kinds))]
    if callbacks:
        callbacks = [functools.partial(run_outside_mesh, callback) for callback in callbacks]
        module = with_callbacks_bound(module, callbacks, devices)
    return original(backend, module, devices, options, callbacks)


def compile_anywhere(original: Callable, backend: Any, *args: Any, **options: Any) -> Any:
    if backend.platform == "weft":
        return compile_on_weft(original, backend, *args, **options)
    return original(backend, *args, **options)


def is_on_weft_cpu(x: jax.Array) -> bool:
    device, *others = x.sharding.device_set
    return not others and device.platform == "weft" and device.device_kind == "cpu"


def dlpack_device(original: Callable, x: jax.Array) -> tuple[int, int]:
    return (dlpack.DLDeviceType.kDLCPU, 0) if is_on_weft_cpu(x) else original(x)


def dlpack_export(original: Callable, x: jax.Array, **options: Any) -> Any:
    """jaxlib exports only its own platforms' arrays, so this makes one over the same memory."""
    if not is_on_weft_cpu(x):
        return original(x, **options)
    with jax.enable_x64(True):
        shared = jax.device_put(np.asarray(x), jax.local_devices(backend="cpu")[0], may_alias=True)
    if options.get("dl_device") == (dlpack.DLDeviceType.kDLCPU, 0):
        del options["dl_device"]
    return original(shared, **options)


def dlpack_import(original: Callable, tensor: Any, device: Any, *args: Any, **options: Any) -> Any:
    try:
        return original(tensor, device, *args, **options)
    except jax.errors.JaxRuntimeError as error:
        # Where a copy is needed, jaxlib asks for it in a way that it cannot pass to a plugin.
        if device.platform != "weft" or "HostBufferSemantics" not in str(error):
            raise
    on_xla = original(tensor, jax.local_devices(backend="cpu")[0], *args, **options)
    return jax.device_put(np.array(on_xla), device)


# Each wrapper is given the function that it replaces, and then that function's arguments.
WRAPPERS: list[tuple[Any, str, Callable]] = [
    (mlir, "lower_jaxpr_to_module", lower_as_for_cpu),
    (_export, "default_export_platform", export_as_for_cpu),
    (compiler, "backend_compile_and_load", compile_anywhere),
    (array.ArrayImpl, "__dlpack_device__", dlpack_device),
    (array.ArrayImpl, "__dlpack__", dlpack_export),
    (_jax, "dlpack_managed_tensor_to_buffer", dlpack_import),
]


def wrap(original: Callable, wrapper: Callable) -> Callable:
    @functools.wraps(original)
    def wrapped(*args: Any, **options: Any) -> Any:
        return wrapper(original, *args, **options)

    return wrapped


@functools.cache
def install_wrappers() -> None:
    """Replaces all of them or, in a JAX that lacks one, none."""
    try:
        originals = [getattr(owner, name) for owner, name, _ in WRAPPERS]
        inspect.signature(mlir.lower_jaxpr_to_module).bind_partial(platforms=(), backend=None)
        inspect.signature(compiler.backend_compile_and_load).bind(*range(5))
        device_put = functools.partial(lower_device_put, dispatch._tpu_gpu_device_put_lowering)
    except (AttributeError, TypeError) as error:
        raise RuntimeError(f"{UNKNOWN_JAX}: {error}") from error
    for (owner, name, wrapper), original in zip(WRAPPERS, originals, strict=True):
        setattr(owner, name, wrap(original, wrapper))
    mlir.register_lowering(dispatch.device_put_p, device_put, platform="cpu")


def job_options() -> dict[str, str]:
    """After jax.distributed.initialize(), Weft's processes meet on the host where JAX's did."""
    host = (distributed.global_state.coordinator_address or "").rpartition(":")[0].strip("[]")
    return {} if host in ("", "::", "0.0.0.0") else {"coordinator_host": host}


def create_client(settings: Callable[[], dict[str, int]]) -> Any:
    install_wrappers()
    platforms = (jax.config.jax_platforms or "cpu").split(",")
    is_default, version = platforms[0] == "weft", jax.__version_info__
    if is_default and not (version >= OLDEST_KNOWN and version[:2] <= NEWEST_KNOWN):
        warnings.warn(f"{UNKNOWN_JAX}. It may not work.", stacklevel=1)
    client = xla_bridge.make_pjrt_c_api_client("weft", settings() | job_options())
    if is_default and client.devices()[0].device_kind == "cpu":
        dlpack._DL_DEVICE_TO_PLATFORM[dlpack.DLDeviceType.kDLCPU] = "weft"
    # JAX gives callbacks their arguments on its own CPU devices, and programs ask for those too.
    if "cpu" not in platforms:
        xla_bridge._backends["cpu"] = xla_bridge._init_backend("cpu")
    return client


def register(library: str, settings: Callable[[], dict[str, int]]) -> None:
    # Below the CPU's priority it is the default only if asked for, and only then does a failure
    # to start stop the program.
    factory = functools.partial(create_client, settings)
    xla_bridge.register_plugin("weft", priority=-1, library_path=library, factory=factory)
    registration = xla_bridge._backend_factories["weft"]
    registration.fail_quietly, registration.experimental = True, False
    source_info_util.register_exclusion(__file__)  # so that no wrapper passes for the user's line
    traceback_util.register_exclusion(__file__)
