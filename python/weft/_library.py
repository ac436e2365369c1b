"""Where the package's own files are, and the few functions of libweft that Python calls."""

import ctypes
import functools
from ctypes import c_char_p, c_double, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

# Not resolved, since a development build links to these files from beside its own libraries.
PACKAGE = Path(__file__).absolute().parent
INCLUDE_DIR = PACKAGE / "include"
LIBRARY_DIR = PACKAGE / "lib"
COMMAND = PACKAGE / "bin" / "weft"
PLUGIN = LIBRARY_DIR / "libweft_pjrt.so"

# Each function's result, and then its parameters.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "wf_last_error": (c_char_p,),
    "wf_clear_error": (None,),
    "wf_dtype_name": (c_char_p, c_int),
    "wf_string_release": (None, c_void_p),
    "wf_context_create": (c_void_p, c_void_p),
    "wf_context_release": (None, c_void_p),
    "wf_array_from_host": (c_void_p, c_void_p, c_int, c_int, c_void_p, c_void_p),
    "wf_array_dtype": (c_int, c_void_p),
    "wf_array_rank": (c_int, c_void_p),
    "wf_array_dims": (c_void_p, c_void_p),
    "wf_array_bytes": (c_size_t, c_void_p),
    "wf_array_release": (None, c_void_p),
    "wf_jit_from_text": (c_void_p, c_void_p, c_char_p, c_size_t, c_char_p),
    "wf_jit_argument_count": (c_int, c_void_p),
    "wf_jit_argument": (c_void_p, c_void_p, c_int),
    "wf_jit_export": (c_int, c_void_p, c_void_p, c_void_p, c_size_t, c_char_p),
    "wf_jit_benchmark": (c_void_p, c_void_p, c_void_p, c_void_p, c_size_t, c_double),
    "wf_jit_release": (None, c_void_p),
    "wf_benchmark_profile": (c_void_p, c_void_p, c_int),
    "wf_benchmark_release": (None, c_void_p),
    "wf_register_call": (c_int, c_char_p, c_void_p, c_void_p),
    "wf_provide_lapack": (None, c_void_p),
}


class Error(RuntimeError):
    """A failure that Weft reported."""


@functools.cache
def load() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIBRARY_DIR / "libweft.so.0"))
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    library.wf_provide_lapack(find_lapack_routine)
    return library


def last_error() -> Error:
    error = Error(load().wf_last_error().decode(errors="replace"))
    load().wf_clear_error()
    return error


capsule_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@ctypes.CFUNCTYPE(c_void_p, c_char_p)
@functools.cache
def find_lapack_routine(name: bytes) -> int | None:
    """SciPy's, which JAX depends on."""
    from scipy.linalg import cython_lapack

    capsule = cython_lapack.__pyx_capi__.get(name.decode())
    return capsule and capsule_pointer(capsule, capsule_name(capsule))
