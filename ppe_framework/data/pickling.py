"""Make scipy.stats' new-style distributions survive pickle and deepcopy, wherever they are held.

Left alone, `Normal(mu=5)` comes back as the standard normal, since its `__new__` sees no arguments.
Transformed ones hold lambdas, and a class has its parameters as attributes only after `__init__`.
"""

import copyreg
import pickle
import sys
from types import FunctionType
from typing import Any

import cloudpickle


def mend_scipy_pickling() -> None:
    """Cheap, and it imports nothing: without scipy.stats there are no such distributions."""
    mixture = getattr(sys.modules.get("scipy.stats"), "Mixture", None)
    classes = [mixture.__base__] if mixture else []
    for cls in classes:
        classes += [one for one in cls.__subclasses__() if "<locals>" not in one.__qualname__]
        copyreg.pickle(cls, _reduce)


def _reduce(distribution: Any) -> tuple[Any, ...]:
    state = dict(vars(distribution))
    state.pop("_method_cache", None)  # bound methods, which lead back to the distribution
    functions = {key: state.pop(key) for key in [*state] if isinstance(state[key], FunctionType)}
    return _rebuild, (type(distribution), state, cloudpickle.dumps(functions))


def _rebuild(cls: type, state: dict[str, Any], functions: bytes) -> Any:
    mend_scipy_pickling()  # this process may pass it on
    distribution: Any = object.__new__(cls)
    vars(distribution).update(state, **pickle.loads(functions))
    if hasattr(distribution, "_update_parameters"):  # a mixture has none of its own
        distribution._update_parameters()
    return distribution
