"""Writes each program of programs.py as StableHLO, into the folder that is given."""

import sys
from pathlib import Path

import jax
from programs import SUITE

jax.config.update("jax_platforms", "cpu")
for program in SUITE:
    function, inputs = program()
    lowered = jax.jit(function, keep_unused=True).lower(*inputs)
    Path(sys.argv[1], f"{program.__name__}.mlir").write_text(lowered.as_text())
