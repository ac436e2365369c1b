"""JAX imports each module of this namespace package, and calls its initialize()."""

from weft._plugin import initialize

__all__ = ["initialize"]
