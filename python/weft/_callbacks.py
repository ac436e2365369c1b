"""Runs JAX's Python callbacks for programs on Weft: debug.print, pure_callback and the like.

All are calls of one registered function, whose attribute is a callback's name in this process.
"""

import collections
import ctypes
import functools
import itertools
import math
import traceback
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from weft import _library

# Our name for each of XLA's.
CALL_NAMES = {
    "xla_ffi_python_cpu_callback": "jax.callback",
    "xla_ffi_partitioned_python_cpu_callback": "jax.callback.per_shard",
}
WF_OK, WF_ERROR_USER = 0, 10

Callback = Callable[..., Sequence[Any]]

# Its executable keeps a callback alive.
callbacks: weakref.WeakValueDictionary[str, Callback] = weakref.WeakValueDictionary()
numbers: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)


class Buffer(ctypes.Structure):
    """wf_buffer"""

    _fields_ = [("data", c_void_p), ("dtype", c_int), ("rank", c_int), ("dims", POINTER(c_int64))]


class Frame(ctypes.Structure):
    """wf_call_frame"""

    _fields_ = [
        ("operand_count", c_int),
        ("result_count", c_int),
        ("operands", POINTER(Buffer)),
        ("results", POINTER(Buffer)),
        ("attribute", c_char_p),
        ("attribute_size", c_size_t),
        ("user", c_void_p),
        ("message", c_void_p),
        ("message_capacity", c_size_t),
    ]


def remember(callback: Callback, device_ids: Sequence[int]) -> str:
    """Returns the attribute of a call that runs it on those devices.

    Processes compare their programs, so callbacks are counted for each set of devices.
    """
    scope = f"{zlib.crc32(str(sorted(device_ids)).encode()):x}"
    name = f"{scope}-{next(numbers[scope])}"
    callbacks[name] = callback
    return name


@functools.cache
def numpy_dtype(dtype: int) -> np.dtype:
    """From a name such as f32, bf16 or f8e4m3fn, which JAX teaches NumPy as float8_e4m3fn."""
    name = _library.load().wf_dtype_name(dtype).decode()
    for short, long in ("bf", "bfloat"), ("f", "float"), ("i", "int"), ("u", "uint"):
        if name.startswith(short):
            return np.dtype(long + name.removeprefix(short).replace("e", "_e"))
    return np.dtype(name)


def view(buffer: Buffer) -> np.ndarray:
    shape, dtype = buffer.dims[: buffer.rank], numpy_dtype(buffer.dtype)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(buffer.data or 0)
    return np.ndarray(shape, dtype, memory)


def run(frame: Frame) -> None:
    callback = callbacks.get(frame.attribute.decode())
    if callback is None:
        raise LookupError("the program's Python callback is gone, or is another process's")
    # A callback may keep its arguments, but the program reuses their memory.
    operands = [view(buffer).copy() for buffer in frame.operands[: frame.operand_count]]
    results = callback(*operands)
    for buffer, result in zip(frame.results[: frame.result_count], results, strict=True):
        view(buffer)[...] = result


@ctypes.CFUNCTYPE(c_int, POINTER(Frame))
def call(pointer: Any) -> int:
    frame = pointer.contents
    try:
        run(frame)
    except BaseException as error:
        # JAX logs the traceback, for which the message has no room.
        message = "".join(traceback.format_exception_only(error)).encode(errors="replace")
        message = message[: frame.message_capacity - 1].decode(errors="ignore").encode() + b"\0"
        ctypes.memmove(frame.message, message, len(message))
        return WF_ERROR_USER
    return WF_OK


def register() -> None:
    for name in CALL_NAMES.values():
        if _library.load().wf_register_call(name.encode(), call, None):
            raise _library.last_error()
