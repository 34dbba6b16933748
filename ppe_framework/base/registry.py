"""Find plugins by their entry points, and load one by name. A broken one harms only itself."""

import copy
import dataclasses
import importlib.util
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from ppe_framework.base.descriptors import API_VERSION, GROUP, KINDS, Descriptor, Hooks
from ppe_framework.base.errors import InputError, PluginError, suggestion
from ppe_framework.base.options import build, option_defaults

# Plugins that live beside the root distribution, so that "not installed" differs from "unknown".
SEPARATE = {
    "estimator": ("emcee", "numpyro", "pymc"),
    "solver": ("jax", "lmfit"),
    "integrator": ("numba",),
}
BACKENDS = ("solver", "search")  # options of every estimator, which the core itself honours
LOCAL = "local"  # the provider of all that `register` adds


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """A row of `available()`. `fault` says why it can't be used, and is empty if it can."""

    name: str
    kind: str
    provider: str
    version: str
    summary: str = ""
    target: str = ""
    needs: tuple[str, ...] = ()
    fault: str = ""
    gives_way: bool = field(default=False, repr=False)
    is_default: bool = field(default=False, repr=False)
    factory: Callable[..., Any] | None = field(default=None, repr=False)  # in place of `target`

    def load(self) -> Callable[..., Any]:
        """Import the class that it names."""
        title = f"The {self.kind} {self.name!r} from {self.provider}"
        if self.fault:
            raise PluginError(f"{title} can't be used: {self.fault}")
        try:
            return self.factory or pkgutil.resolve_name(self.target)
        except (Exception, SystemExit) as error:  # the plugin's code
            raise PluginError(f"{title} failed to import: {error!r}") from error


class Registry:
    def __init__(self, entries: Iterable[EntryPoint]) -> None:
        self.plugins = [plugin for entry in entries for plugin in _offered_by(entry)]

    def find(self, kind: str, name: str) -> Plugin:
        """The one plugin called `name` or `distribution:name`."""
        kind = known_kind(kind)
        provider, _, bare = str(name).rpartition(":")
        offered = [p for p in self.plugins if not provider or p.provider == _normalise(provider)]
        matches = [p for p in offered if p.kind == kind and p.name == bare]
        matches = [p for p in matches if not p.gives_way] or matches
        if len(matches) > 1:
            choices = " or ".join(f"'{p.provider}:{p.name}'" for p in matches)
            raise PluginError(f"The {kind} {bare!r} is offered twice. Choose {choices}.")
        if matches:
            return matches[0]
        broken = [p for p in offered if p.kind == "unknown"]
        for plugin in broken:
            if provider or bare in (plugin.name, plugin.provider.removeprefix("ppe-")):
                raise PluginError(f"{plugin.name!r} from {plugin.provider}: {plugin.fault}")
        if not provider and bare in SEPARATE.get(kind, ()):
            raise PluginError(
                f"The {kind} {bare!r} is not installed. In a clone of the project, run: "
                f"pip install . ./plugins/ppe-{bare}"
            )
        names = sorted({p.name for p in self.plugins if p.kind == kind})
        faults = "".join(f" It may be in {p.provider}, but {p.fault}" for p in broken)
        raise InputError(f"There is no {kind} {name!r}. {suggestion(bare, names)}{faults}")

    def add(self, plugin: Plugin) -> None:
        """Replace an earlier local plugin of that name, as when a notebook's cell runs again."""
        same = [p for p in self.plugins if (p.kind, p.name) == (plugin.kind, plugin.name)]
        same = [p for p in same if not p.gives_way]
        if packaged := [p.provider for p in same if not p.factory]:
            raise InputError(
                f"{packaged[0]} offers the {plugin.kind} {plugin.name!r} already. Rename yours."
            )
        self.plugins = [p for p in self.plugins if p not in same] + [plugin]


def known_kind(kind: str) -> str:
    kind = str(kind).lower().removesuffix(" model").removesuffix("_model")
    if kind not in KINDS:
        raise InputError(f"{kind!r} is not a kind of plugin. {suggestion(kind, KINDS)}")
    return kind


def _offered_by(entry: EntryPoint) -> list[Plugin]:
    provider = _normalise(entry.dist.name) if entry.dist else entry.module
    version = entry.dist.version if entry.dist else ""
    origin: dict[str, Any] = {"provider": provider, "version": version}
    # A manager for each entry point, as one failure would abort a shared call of the hook.
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(Hooks)
    try:
        manager.register(entry.load())
        descriptors = [d for offer in manager.hook.ppe_plugins() for d in offer]
        if not descriptors:
            raise LookupError(f"{entry.value} has no ppe_plugins hook that offers anything")
        return [
            Plugin(
                name=d.name,
                kind=d.kind,
                summary=d.summary,
                target=d.target,
                needs=tuple(d.needs),
                fault=_fault(d),
                gives_way=d.gives_way,
                is_default=d.is_default and provider == _normalise(GROUP),
                **origin,
            )
            for d in descriptors
        ]
    except (Exception, SystemExit) as error:  # the plugin's code
        fault = f"its entry point failed to load: {error!r}. Mend or uninstall it."
        return [Plugin(name=entry.name, kind="unknown", fault=fault, **origin)]


def _fault(descriptor: Descriptor) -> str:
    if descriptor.api != API_VERSION:
        return (
            f"it was built for plugin API version {descriptor.api}, and this is version "
            f"{API_VERSION}. Install a release of it that matches."
        )
    if descriptor.kind not in KINDS:
        return f"its kind is {descriptor.kind!r}. {suggestion(descriptor.kind, KINDS)}"
    missing = [m for m in descriptor.needs if not importlib.util.find_spec(m.partition(".")[0])]
    return f"it needs {', '.join(missing)}, which is not installed." if missing else ""


def _normalise(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


@cache
def installed() -> Registry:
    return Registry(entry_points(group=GROUP))


def available(kind: str | None = None) -> list[Plugin]:
    """The installed plugins, or those of one kind. No backend is imported."""
    plugins = [p for p in installed().plugins if kind in (None, p.kind)]
    return sorted(plugins, key=lambda p: (p.kind, p.name))


def default(kind: str) -> Any:
    """Our own, so that no stranger's plugin of the same name can break every method."""
    return next(p for p in installed().plugins if p.kind == kind and p.is_default).load()()


def declared_options(kind: str, name: str) -> dict[str, Any]:
    """Those that a registered plugin takes, with their defaults."""
    common = dict.fromkeys(BACKENDS if kind == "estimator" else ())
    return (own := option_defaults(installed().find(kind, name).load())) | common | own


def create(kind: str, name: str, /, **options: Any) -> Any:
    """Build a registered plugin of any kind by name."""
    target = installed().find(kind, name).load()
    if kind != "estimator" or not (given := {k: options[k] for k in BACKENDS if k in options}):
        return build(name, target, options)
    declared = option_defaults(target)
    own = {key: value for key, value in options.items() if key in declared or key not in given}
    if "search" in declared:  # then the word has the estimator's own meaning
        given.pop("search", None)
    return with_backends(build(name, target, own), given)


def with_backends(estimator: Any, given: Mapping[str, Any]) -> Any:
    """A copy that holds the choices of a solver and a search, which are checked now."""
    given = {kind: one for kind, one in given.items() if chosen(kind, one) is not None}
    object.__setattr__(other := copy.copy(estimator), "_backends", backends_of(estimator) | given)
    return other


def backends_of(estimator: Any) -> dict[str, Any]:
    """The choices that the user made. An estimator may also have a field for its solver."""
    solver = getattr(estimator, "solver", None)
    is_own = callable(solver) or solver in (None, getattr(type(estimator), "solver", None))
    return ({} if is_own else {"solver": solver}) | getattr(estimator, "_backends", {})


def chosen(kind: str, choice: Any) -> Any:
    """The plugin for a name, a mapping with "name" and options, or the plugin itself."""
    if choice is None or (hasattr(choice, KINDS[kind]) and not isinstance(choice, type)):
        return choice
    options = dict(choice) if isinstance(choice, Mapping) else {"name": choice}
    if not isinstance(options.get("name"), str):
        raise InputError(f"{kind} is {choice!r}, but must be a {kind} or its name.")
    return create(kind, options.pop("name"), **options)


def options_of(plugin: Any) -> dict[str, Any]:
    """A plugin's options as plain data. One that is itself a plugin gets its name and options."""
    fields = dataclasses.fields(plugin) if dataclasses.is_dataclass(plugin) else ()
    values = {one.name: getattr(plugin, one.name) for one in fields} | backends_of(plugin)
    return {
        key: {"name": name_of(value), **options_of(value)}
        if dataclasses.is_dataclass(value) or (key in BACKENDS and hasattr(value, KINDS[key]))
        else value
        for key, value in values.items()
    }


def estimator(name: str, /, **options: Any) -> Any:
    """Build an estimator with its options, to pass to `estimate` or to a study."""
    return create("estimator", name, **options)


def register(name: str, factory: Any = None, /, *, kind: str = "estimator") -> Any:
    """Offer a class by name in this process, without a package. It serves as a decorator too.

    Args:
        factory: the class, or a function that builds the plugin from its options.
        kind: the kind of plugin, such as "solver" or "noise".
    """
    if not (isinstance(name, str) and re.fullmatch(r"[\w-]+", name)):
        raise InputError(
            f'name is {name!r}, but must be a word, as in @ppe.register("mine") or '
            'ppe.register("mine", Mine).'
        )
    kind = known_kind(kind)
    if factory is None:
        return partial(register, name, kind=kind)
    if not callable(factory):
        raise InputError(f"Register the class {type(factory).__name__}, and not an instance of it.")
    is_class = isinstance(factory, type)
    if is_class and not hasattr(factory, KINDS[kind]):
        raise InputError(
            f"{factory.__name__} has no method {KINDS[kind]!r}, which every {kind} needs. For "
            "another kind of plugin, give kind=."
        )
    summary = inspect.cleandoc(factory.__doc__ or "").partition("\n")[0]
    origin: dict[str, Any] = {"provider": LOCAL, "version": "unpackaged"}
    installed().add(Plugin(name=name, kind=kind, summary=summary, factory=factory, **origin))
    if is_class:
        factory._registered_as = name  # on the class, so that it travels to workers
    return factory


def name_of(instance: object) -> str:
    """The name under which an object's class is registered, or else the class's own."""
    cls = type(instance)
    path = cls.__module__.split(".")  # a package may offer a class from one of its modules
    targets = {f"{'.'.join(path[: i + 1])}:{cls.__qualname__}" for i in range(len(path))}
    own = vars(cls).get("_registered_as", cls.__name__)
    return next((p.name for p in installed().plugins if p.target in targets), own)
