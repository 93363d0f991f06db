"""Test AI agents by their consequences.

The public names are listed once, in `__init__.pyi`. Each is imported when first used, so that a Tool, the pytest plugin
and a command load only what they need.
"""

import gc as _gc
import sys as _sys
from importlib import import_module as _import_module


def _homes():
    with open(__file__.rpartition(".")[0] + ".pyi", encoding="utf-8") as stub:  # noqa: PTH123 - spares pathlib
        statements = [line.split() for line in stub if line.startswith("from ")]
    return {name: module for _, module, _, name, *_ in statements}


_HOMES = _homes()
__all__ = sorted(_HOMES)


def _load(module):
    """Import a module, and spare the garbage collector a search of its many objects, none of which is garbage."""
    if module in _sys.modules:  # asked first, since counting frozen objects visits each of them
        return _import_module(module)
    if not _gc.isenabled() or _gc.get_freeze_count():  # the program manages the collector itself
        return _import_module(module)
    _gc.disable()
    try:
        return _import_module(module)
    finally:
        _gc.freeze()
        _gc.unfreeze()  # which leaves them in the oldest generation
        _gc.enable()


def __getattr__(name):
    if name not in _HOMES:
        raise AttributeError(f"module 'firedrill' has no attribute {name!r}")
    value = globals()[name] = getattr(_load(_HOMES[name]), name)
    return value


def __dir__():
    return __all__
