"""The distributions of scipy.stats by name: the everyday priors, and the `f` of `Custom` noise."""

import ast
import inspect
from typing import Any

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.models.formulas import Formula


def norm(loc: Any = 0, scale: Any = 1) -> Any:
    return frozen("norm", loc, scale)


def halfnorm(loc: Any = 0, scale: Any = 1) -> Any:
    return frozen("halfnorm", loc, scale)


def lognorm(s: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return frozen("lognorm", s, loc, scale)


def uniform(loc: Any = 0, scale: Any = 1) -> Any:
    return frozen("uniform", loc, scale)


def loguniform(a: Any, b: Any) -> Any:
    return frozen("loguniform", a, b)


def frozen(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Any continuous distribution of scipy.stats, with its parameters."""
    family = continuous_families()[name]
    try:
        distribution = family(*arguments, **keywords)
        distribution.rvs(random_state=0)  # SciPy looks at the parameters only when it must
    except (TypeError, ValueError) as error:
        shapes = getattr(family, "shapes", None)
        usage = f"{name}({f'{shapes}, ' if shapes else ''}loc=0, scale=1), with a positive scale"
        reason = f"SciPy's form is {usage}." if hasattr(family, "shapes") else error
        raise InputError(f"The parameters of {name} are not valid. {reason}") from error
    return distribution


def continuous_families() -> dict[str, Any]:
    import scipy.stats

    joint = {name: getattr(scipy.stats, name) for name in ("multivariate_normal", "multivariate_t")}
    return joint | _families(scipy.stats.rv_continuous)


def _families(kind: Any) -> dict[str, Any]:
    import scipy.stats

    return dict(inspect.getmembers(scipy.stats, lambda one: isinstance(one, kind)))


class NoiseFunction:
    """From text such as "laplace(mu, b*mu)": formulas in mu and in its own `parameters`."""

    def __init__(self, call: ast.expr) -> None:
        import scipy.stats

        self.__name__ = ast.unparse(call)
        names = _families(scipy.stats.rv_continuous | scipy.stats.rv_discrete)
        if not isinstance(call, ast.Call):
            raise InputError(f"{self.__name__!r} must be a distribution, such as laplace(mu, b).")
        self.name = ast.unparse(call.func).rpartition(".")[2]
        if self.name not in names:
            hint = suggestion(self.name, names)
            raise InputError(f"scipy.stats has no distribution {self.name!r}. {hint}")
        nodes: dict[Any, ast.expr] = dict(enumerate(call.args))
        nodes |= {keyword.arg: keyword.value for keyword in call.keywords}
        plain = {key: Formula(ast.unparse(node), ("mu",)) for key, node in nodes.items()}
        self.parameters = [name for one in plain.values() for name in one.parameters]
        self.formulas = {key: one.with_columns(self.parameters) for key, one in plain.items()}

    def __call__(self, mu: Any, **values: Any) -> Any:
        import scipy.stats

        known = {"mu": mu, **values}
        found = {
            key: one.predict(known if one.data else 0, {}) for key, one in self.formulas.items()
        }
        arguments = [found.pop(key) for key in list(found) if isinstance(key, int)]
        return getattr(scipy.stats, self.name)(*arguments, **found)
