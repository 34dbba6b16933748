"""One `ppe.ode` for all the experiments, which the column `condition` of x tells apart by number.

A symbol that changes in time has a twin with the suffix `AT_FIRST`, which is its initial value.
While an experiment settles, the column `started` is 0, and afterwards it is 1.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import ppe_framework as ppe
from ppe_petab.experiments import Experiment
from ppe_petab.formulas import NAME, TIME, number, substituted
from ppe_petab.sbml import Network

AT_FIRST = "__initial"
# The model's time while it settles, when any switch has been thrown and any pulse is over.
LONG_AFTER = 1e12


class Equations:
    """The `network` under `experiments`. With `reassigns`, as in version 1, a parameter takes
    nothing from the condition under which an experiment settled.
    """

    def __init__(
        self,
        network: Network,
        experiments: Sequence[Experiment],
        estimated: Collection[str],
        reassigns: bool,
    ) -> None:
        self.network, self.experiments, self.estimated = network, experiments, estimated
        self.settles = any(one.settles for one in experiments)
        self.t0 = min(one.start for one in experiments)
        states = [*network.rates, *(name for one in network.events for name in one.changes)]
        switched: set[str] = set()
        for one in experiments:
            for time, changes in one.later.items():
                switched |= changes.keys()
                reads = _names(changes.values())
                if time > one.start or not (reassigns or all(map(self._is_given, reads))):
                    states += changes  # only an event can make these changes
        self.states = list(dict.fromkeys(states))
        self.reassigned = set()
        if reassigns and self.settles:
            assigned = {name for name, value in network.values.items() if _names([value or ""])}
            assigned |= {name for one in experiments for name in one.first}
            self.reassigned = assigned - network.species - {*states, *network.rules}
        self.changing = {*states, *network.rules, *switched, *self.reassigned}
        for name in self.changing & {*estimated}:
            raise ppe.InputError(f"{name} is estimated, but a rule or an event sets it too.")
        for name, volume in network.compartments.items():
            if volume in network.rules and name not in network.rules:
                self._require_constant(volume)

    def model(self, observe: dict[str, str]) -> Any:
        waits = any(one.start > self.t0 or one.settles != self.settles for one in self.experiments)
        running = self._by_experiment(self._is_running)
        rhs = {name: self._timed(self.network.rates.get(name, "0")) for name in self.states}
        rhs = {name: f"where({running}, {rate}, 0)" for name, rate in rhs.items()} if waits else rhs
        events: list[Any] = [
            (f"t >= {number(time)} and condition == {i}", own)
            for i, one in enumerate(self.experiments)
            for time, changes in sorted(one.later.items())
            if (own := {name: new for name, new in changes.items() if name in self.states})
        ]
        for condition, changes, fires_at_start in self.network.events:
            condition = self._timed(condition)
            if waits:  # until the experiment runs, the trigger has its initial value
                condition += f" and {running}" if fires_at_start else f" or not {running}"
            changes = {name: self._timed(new) for name, new in changes.items()}
            events.append((condition, changes, fires_at_start))
        initial = {name: self._at_first(name) for name in self.states}
        formulas = [*rhs.values(), *initial.values(), *observe.values()]
        formulas += [text for event in events for text in (event[0], *event[1].values())]
        define = self._definitions(formulas)
        is_flagged = any("where(started," in text for text in (*formulas, *define.values()))
        return ppe.ode(
            rhs or {"unused__": "0"},
            initial or [0],
            observe=observe,
            define=define,
            events=events,
            steady={"started": 0} if is_flagged else self.settles or None,
            t0=self.t0,
            experiment="experiment",
        )

    def written_out(self, formula: str, experiment: Experiment) -> str:
        """`formula` in the estimated parameters, the states and the time."""

        def meaning(name: str, callers: tuple[str, ...] = ()) -> str:
            if name in self.estimated or name in self.states:
                return f"`{name}`"
            if name in callers:
                raise ppe.InputError(f"{name} is defined in terms of itself.")
            own = self._definition(name, experiment).replace("where(started,", "where(1,")
            return substituted(own, lambda inner: meaning(inner, (*callers, name)))

        return substituted(formula, meaning)

    def _definitions(self, formulas: Iterable[str]) -> dict[str, str]:
        """Of all that `formulas` read, directly or not."""
        found: dict[str, str] = {}
        pending = _names(formulas)
        while pending:
            name = pending.pop()
            if not (name in found or name in self.estimated or name in self.states):
                found[name] = self._by_experiment(lambda one, n=name: self._definition(n, one))
                pending += _names([found[name]])
        return found

    def _definition(self, name: str, experiment: Experiment) -> str:
        if name in self.network.rules:
            return self._timed(self.network.rules[name])
        if name not in self.changing:
            name = name.removesuffix(AT_FIRST)
            formula = experiment.first.get(name) or self._stated(name)
            return TIME.sub(number(experiment.start), substituted(formula, self._at_first))
        new = experiment.later.get(experiment.start, {}).get(name)
        if new is None and experiment.settles and name in self.reassigned:
            new = substituted(self._stated(name), self._reassigned)
        return f"where(started, {new}, {self._at_first(name)})" if new else self._at_first(name)

    def _stated(self, name: str) -> str:
        if formula := self.network.rules.get(name) or self.network.values.get(name):
            return formula
        raise ppe.InputError(
            f"{name} has no value. Give it one in the model, the parameter table or each condition."
        )

    def _at_first(self, name: str) -> str:
        return f"`{name}{AT_FIRST}`" if name in self.changing else f"`{name}`"

    def _reassigned(self, name: str) -> str:
        is_varying = name in self.states or name in self.network.rules
        return self._at_first(name) if is_varying else f"`{name}`"

    def _is_given(self, name: str) -> bool:
        return name in self.estimated or name in self.network.tabulated

    def _timed(self, formula: str) -> str:
        return TIME.sub(f"where(started, t, {LONG_AFTER})", formula) if self.settles else formula

    def _is_running(self, one: Experiment) -> str:
        running = f"(t >= {number(one.start)})" if one.start > self.t0 else "1"
        return f"where(started, {running}, {int(one.settles)})" if self.settles else running

    def _by_experiment(self, formula_of: Callable[..., str]) -> str:
        formulas = [*map(formula_of, self.experiments)]

        def chosen(low: int, high: int) -> str:  # by bisection, which needs the fewest brackets
            if len({*formulas[low:high]}) == 1:
                return formulas[low]
            middle = (low + high) // 2
            return f"where(condition < {middle}, {chosen(low, middle)}, {chosen(middle, high)})"

        return chosen(0, len(formulas))

    def _require_constant(self, volume: str) -> None:
        formulas = [self.written_out(f"`{volume}`", one) for one in self.experiments]
        if {*_names(formulas)} & {*self.states} or any(map(TIME.search, formulas)):
            raise ppe.UnsupportedError(
                f"The compartment {volume} has an assignment rule that changes its size in time, "
                "which is not supported. Give it a rate rule."
            )


def _names(formulas: Iterable[str]) -> list[str]:
    return [name for formula in formulas for name in NAME.findall(formula)]
