"""Finding plugins, with real entry points in scratch distributions."""

import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import distributions

import pytest

import ppe_framework as ppe
from ppe_framework.base.registry import Registry, installed
from ppe_framework.estimation.executors import process_pool
from tests import cases

HOOK = """
from ppe_framework.plugin import Descriptor, hookimpl

@hookimpl
def ppe_plugins():
    return [Descriptor(kind="estimator", summary="", **{offer!r})]
"""
GOOD = {"name": "mine", "api": 1, "target": "ppe_approx.estimators:Linear"}


@pytest.fixture
def registry_of(tmp_path, monkeypatch):
    def make(**sources):
        for name, source in sources.items():
            module = f"{name}_{tmp_path.name}"
            text = source if isinstance(source, str) else HOOK.format(offer=GOOD | source)
            (tmp_path / f"{module}.py").write_text(text)
            (info := tmp_path / f"{name}-1.0.dist-info").mkdir()
            (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
            (info / "entry_points.txt").write_text(f"[ppe_framework]\n{name} = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)
        return Registry(e for d in distributions(path=[str(tmp_path)]) for e in d.entry_points)

    return make


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("raise RuntimeError('boom')", "failed to load.*boom"),
        ("import sys; sys.exit(3)", "failed to load"),
        ("", "no ppe_plugins hook"),
        ({"name": "bad", "api": 99}, "API version 99"),
        ({"name": "bad", "needs": ["no_such_backend"]}, "needs no_such_backend"),
        ({"name": "bad", "needs": "no_such_backend"}, "needs no_such_backend"),
        ({"name": "bad", "target": "json:Missing"}, "failed to import"),
    ],
)
def test_a_broken_plugin_harms_only_itself(registry_of, source, message):
    registry = registry_of(bad=source, good={})
    assert registry.find("estimator", "mine").load().__name__ == "Linear"
    with pytest.raises(ppe.PluginError, match=message):
        registry.find("estimator", "bad").load()


def test_a_name_offered_twice_names_both_providers(registry_of):
    registry = registry_of(first={}, second_one={})
    with pytest.raises(ppe.PluginError, match="offered twice") as caught:
        registry.find("estimator", "mine")
    assert "first:mine" in str(caught.value)
    assert "second-one:mine" in str(caught.value)
    assert registry.find("estimator", "Second_One:mine").provider == "second-one"


def test_not_installed_differs_from_unknown():
    with pytest.raises(ppe.PluginError, match=r"pip install \. \./plugins/ppe-emcee"):
        Registry([]).find("estimator", "emcee")
    with pytest.raises(ppe.InputError, match="Did you mean 'linear'"):
        installed().find("estimator", "lineer")


def test_every_kind_is_built_by_name():
    problem = ppe.Problem(
        ppe.create("model", "formula", text="a + b*x"), cases.X, 1 + 2 * cases.X,
        noise=ppe.create("noise model", "gaussian", sigma=0.5),
    )  # fmt: skip
    result = ppe.estimate(problem, ppe.estimator("linear", solver=ppe.create("solver", "scipy")))
    assert result.method == "linear"
    assert result.options["solver"]["name"] == "scipy"
    assert result.std["b"] == pytest.approx(0.05505, abs=5e-6)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("imh", {"chians": 4}, "Did you mean 'chains'"),
        ("imh", {"chains": "4"}, "whole number"),
        ("imh", {"proposal": "wide"}, "'adaptive' or 'linear'"),
        ("linear", {"starts": 0}, "starts is 0"),
        ("linear", {"solver": "scipi"}, "Did you mean 'scipy'"),
        ("linear", {"solver": 3}, "solver"),
        ("linear", {"draws": 10**12}, "draws"),
        ("linear", {"seed": -1}, "seed"),
        (print, {}, "must be a name"),
    ],
)
def test_bad_options(method, options, message):
    with pytest.raises(ppe.InputError, match=message):
        ppe.estimate(cases.exact_line(), method, **options)


@pytest.fixture
def own_registry(monkeypatch):
    """What a test registers is gone after it."""
    monkeypatch.setattr(installed(), "plugins", installed().plugins.copy())


def notebook_cell(meaning):
    @ppe.register("mine")
    @dataclass(frozen=True, kw_only=True)
    class Mine:
        """The linear answer again."""

        starts: int = 1

        def estimate(self, job):
            return job.closed_form(job.fit(starts=self.starts), meaning=meaning, uses_prior=False)

    return Mine


def test_a_registered_class_runs_by_name(own_registry):
    cls = notebook_cell("both")
    result = ppe.estimate(cases.exact_line(), "mine", starts=2)
    assert (result.method, result.options["starts"]) == ("mine", 2)
    assert result.std["b"] == pytest.approx(0.05505, abs=5e-6)
    assert ppe.estimate(cases.exact_line(), cls()).method == "mine"
    (row,) = [plugin for plugin in ppe.available() if plugin.name == "mine"]
    assert (row.provider, row.summary) == ("local", "The linear answer again.")
    with pytest.raises(ppe.InputError, match="Did you mean 'starts'"):
        ppe.estimator("local:mine", start=2)


def test_running_the_cell_again_replaces_it(own_registry):
    notebook_cell("both")
    notebook_cell("forward")
    assert ppe.estimate(cases.exact_line(), "mine").meaning == "forward"


def test_a_registered_class_keeps_its_name_in_other_processes(own_registry):
    notebook_cell("both")
    with process_pool(1) as pool:
        found = ppe.compare(cases.exact_line(), ["mine", "linear"], seed=1, executor=pool)
    assert found.results["mine"].method == "mine"


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        (("linear", print), "estimator", "ppe-framework offers the estimator 'linear' already"),
        ((dict,), "estimator", r'@ppe.register\("mine"\)'),
        (("a:b", print), "estimator", "must be a word"),
        (("mine", ppe.noise.Poisson()), "noise", "not an instance"),
        (("mine", ppe.noise.Poisson), "estimator", "no method 'estimate'"),
        (("mine", print), "sampler", "not a kind"),
    ],
)
def test_bad_registrations_change_nothing(own_registry, arguments, kind, message):
    before = ppe.available()
    with pytest.raises(ppe.InputError, match=message):
        ppe.register(*arguments, kind=kind)
    assert ppe.available() == before


def test_importing_and_listing_load_nothing_slow():
    slow = "pandas matplotlib scipy.stats xarray arviz_stats emcee jax numpyro pymc lmfit dask"
    script = f"""
import sys, ppe_framework
assert len(ppe_framework.available()) > 10
print([name for name in {slow.split()} if name in sys.modules])
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines()[-1] == "[]"
