"""Registers Weft with JAX, as the platform "weft"."""

import os
import re

import jax

from weft import _callbacks, _jax_private, _library


def client_settings() -> dict[str, int]:
    """The ways of asking JAX for several CPU devices ask Weft for them too."""
    if jax.config.jax_num_cpu_devices > 0:
        return {"cpu_devices": jax.config.jax_num_cpu_devices}
    flags = os.environ.get("XLA_FLAGS", "")
    counts = re.findall(r"--xla_force_host_platform_device_count=(\d+)", flags)
    if counts and not os.environ.get("WEFT_CPU_DEVICES"):
        return {"cpu_devices": int(counts[-1])}
    return {}


def initialize() -> None:
    _callbacks.register()
    _jax_private.register(str(_library.PLUGIN), client_settings)
