"""Weft for JAX. A program runs on it with JAX_PLATFORMS=weft, and needs nothing from here.

This exports a JAX function for C, profiles one, and quantises activations.
"""

import contextlib
import ctypes
import dataclasses
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from weft import _library
from weft._library import INCLUDE_DIR, LIBRARY_DIR, Error

__all__ = [
    "INCLUDE_DIR",
    "LIBRARY_DIR",
    "Error",
    "Exported",
    "Profile",
    "export",
    "profile",
    "quantize_activations",
]

_FORMAT_TEXT, _FORMAT_JSON = 0, 1


@dataclasses.dataclass(frozen=True)
class Exported:
    """The two files that export wrote, and what a C compiler needs in order to use them."""

    object: Path
    header: Path

    @property
    def compile_flags(self) -> list[str]:
        return [f"-I{self.header.parent}", f"-I{INCLUDE_DIR}"]

    @property
    def link_flags(self) -> list[str]:
        return [str(self.object), str(LIBRARY_DIR / "libweft_rt.a"), "-lm", "-pthread"]


@dataclasses.dataclass(frozen=True, repr=False)
class Profile:
    """The device's ceilings and each kernel, slowest first. It prints as a table."""

    ceilings: dict[str, float]
    kernels: list[dict[str, Any]]
    table: str

    def __repr__(self) -> str:
        return self.table


def _own(stack: contextlib.ExitStack, handle: int | None, release: Callable) -> int:
    if not handle:
        raise _library.last_error()
    stack.callback(release, handle)
    return handle


@contextlib.contextmanager
def _read(
    function: Callable, args: Sequence[Any], donate_argnums: int | Sequence[int]
) -> Iterator[tuple[contextlib.ExitStack, int, int]]:
    """Gives a context and the function's jit in it, with the stack that will release them."""
    import jax  # only here, so that the command starts quickly

    from weft import _plugin

    jitted = jax.jit(function, keep_unused=True, donate_argnums=donate_argnums)
    lowered = jitted.trace(*args).lower(lowering_platforms=("cpu",))
    text = lowered.as_text(debug_info=True).encode()
    settings = [f"{name}={value}".encode() for name, value in _plugin.client_settings().items()]
    weft = _library.load()
    with contextlib.ExitStack() as stack:
        context = weft.wf_context_create((ctypes.c_char_p * (len(settings) + 1))(*settings))
        _own(stack, context, weft.wf_context_release)
        jit = weft.wf_jit_from_text(context, text, len(text), None)
        yield stack, context, _own(stack, jit, weft.wf_jit_release)


def export(
    function: Callable,
    *args: Any,
    path: str | os.PathLike[str],
    donate_argnums: int | Sequence[int] = (),
) -> Exported:
    """Compiles the function for such arguments, to PATH.o and PATH.h.

    The arguments may be jax.ShapeDtypeStruct. The last part of `path` is a C name, NAME, and the
    header declares NAME_run, which takes the leaves of the arguments and then of the results.
    """
    with _read(function, args, donate_argnums) as (_, _, jit):
        if _library.load().wf_jit_export(jit, None, None, 0, os.fsencode(path)):
            raise _library.last_error()
    base = Path(path).absolute()
    return Exported(base.with_suffix(".o"), base.with_suffix(".h"))


def _host_leaves(args: Sequence[Any]) -> Iterator[Any]:
    """As NumPy arrays, of the types that jax.jit gives them."""
    import jax
    import numpy as np

    for leaf in jax.tree.leaves(args):
        array = jax.numpy.asarray(leaf)
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            array = jax.random.key_data(array)
        yield np.ascontiguousarray(array)


def profile(
    function: Callable,
    *args: Any,
    seconds: float = 1.0,
    donate_argnums: int | Sequence[int] = (),
) -> Profile:
    """Times each kernel of the function on these arguments, and names its Python lines."""
    weft = _library.load()
    with _read(function, args, donate_argnums) as (stack, context, jit):
        leaves = list(_host_leaves(args))
        if weft.wf_jit_argument_count(jit) != len(leaves):
            raise Error("a function with ordered effects cannot be profiled")
        arrays = (ctypes.c_void_p * len(leaves))()
        for i, leaf in enumerate(leaves):
            declared = weft.wf_jit_argument(jit, i)
            if weft.wf_array_bytes(declared) != leaf.nbytes:
                raise Error(f"leaf {i} of the arguments is not of the type that JAX lowered")
            shape = weft.wf_array_rank(declared), weft.wf_array_dims(declared)
            dtype = weft.wf_array_dtype(declared)
            array = weft.wf_array_from_host(context, dtype, *shape, leaf.ctypes.data)
            arrays[i] = _own(stack, array, weft.wf_array_release)
        benchmark = weft.wf_jit_benchmark(jit, arrays, None, 0, seconds)
        _own(stack, benchmark, weft.wf_benchmark_release)

        def report(form: int) -> str:
            text = _own(stack, weft.wf_benchmark_profile(benchmark, form), weft.wf_string_release)
            return ctypes.string_at(text).decode(errors="replace")

        return Profile(**json.loads(report(_FORMAT_JSON)), table=report(_FORMAT_TEXT))


def quantize_activations(x: Any, axis: int = -1, block: int = 32) -> Any:
    """Rounds x to int8 times a scale, which each `block` neighbours along the axis share.

    The result is float32, and a block of 0 is the whole axis. A product along that axis with
    quantised weights then sums integers. Derivatives pass through as if nothing were rounded.
    """
    import jax
    import jax.numpy as jnp
    from numpy.lib.array_utils import normalize_axis_index

    @jax.custom_jvp
    def round_blocks(blocks: Any) -> Any:
        scales = jnp.abs(blocks).max(axis + 1, keepdims=True) / 127
        codes = jnp.rint(blocks * jnp.where(scales == 0, 0, 1 / scales)).astype(jnp.int8)
        return codes.astype(jnp.float32) * scales

    round_blocks.defjvps(lambda tangent, *_: tangent)
    if not jnp.issubdtype(jnp.result_type(x), jnp.floating):
        raise TypeError(f"the activations must be floats, not {jnp.result_type(x)}")
    x = jnp.asarray(x, jnp.float32)
    axis = normalize_axis_index(axis, x.ndim)
    if block < 0 or (block and x.shape[axis] % block):
        raise ValueError(
            f"a block of {block} does not divide axis {axis} of {x.shape}; 0 is the whole axis"
        )
    if x.size == 0:
        return x
    block = block or x.shape[axis]
    shape = (*x.shape[:axis], x.shape[axis] // block, block, *x.shape[axis + 1 :])
    return round_blocks(x.reshape(shape)).reshape(x.shape)
