"""The user's own code, as against installed packages: workers lack it, and it may be edited."""

import site
import sys
import sysconfig
import threading
from types import ModuleType
from typing import Any

import cloudpickle

from ppe_framework.base import registry
from ppe_framework.data.pickling import dumps

_registering = threading.Lock()


def is_local(module: str | None) -> bool:
    """Whether a module is a script, a notebook or a file beside one."""
    top = str(module).partition(".")[0]
    plugins = {p.target.partition(":")[0].partition(".")[0] for p in registry.installed().plugins}
    if top != "__main__" and top in {"ppe_framework", *plugins, *sys.stdlib_module_names}:
        return False
    loaded = sys.modules.get(str(module))
    if loaded is None or top == "__main__":
        return True
    file = vars(loaded).get("__file__") if isinstance(loaded, ModuleType) else None
    libraries = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    return str(file).endswith(".py") and not str(file).startswith(libraries)


def pack(value: Any) -> bytes:
    """A pickle that holds the user's code itself, so that a worker need not import it."""
    with _registering:
        local = {name for name in list(sys.modules) if name != "__main__" and is_local(name)}
        local -= cloudpickle.list_registry_pickle_by_value()
        modules = [m for n in local if getattr(m := sys.modules[n], "__name__", None) == n]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return dumps(value)
        except Exception:  # the user's objects, as they are pickled
            pass  # something in those modules can't travel, but the workers may have them
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
    return dumps(value)
