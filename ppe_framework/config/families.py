"""The function of `Custom` noise from text, such as "laplace(mu, b*mu)"."""

import ast
from typing import Any

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.models.formulas import Formula


class Family:
    """A family of scipy.stats, whose arguments are formulas in mu and its own `parameters`."""

    def __init__(self, call: ast.expr) -> None:
        import scipy.stats

        self.__name__ = ast.unparse(call)
        kinds = scipy.stats.rv_continuous, scipy.stats.rv_discrete
        names = [name for name, one in vars(scipy.stats).items() if isinstance(one, kinds)]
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
