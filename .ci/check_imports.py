"""Check the import rules: python3 .ci/check_imports.py [ROOT]

The core imports no plugin. A plugin imports no plugin of another distribution, and from the core
only the public modules. Imports inside functions count, and so do literal import_module calls.
"""

import ast
import sys
from pathlib import Path

CORE = "ppe_framework"
PUBLIC = {"plugin", "noise"}


def plugin_packages(root):
    """Each plugin's import package, and the folder of the distribution that ships it."""
    patterns = ("plugins/*/ppe_*/__init__.py", "plugins/*/src/ppe_*/__init__.py")
    packages = [marker.parent for pattern in patterns for marker in root.glob(pattern)]
    return {package: package.relative_to(root).parts[1] for package in packages}


def imports(path):
    """(line, dotted name, whether it is surely a module) for all that a file reaches for."""
    nodes = list(ast.walk(ast.parse(path.read_bytes(), path)))
    aliases = [alias for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    core_names = {CORE} | {alias.asname for alias in aliases if alias.name == CORE}
    for node in nodes:
        match node:
            case ast.Import(names):
                yield from ((node.lineno, alias.name, True) for alias in names)
            case ast.ImportFrom(module, names, level=0):
                for alias in names:
                    yield node.lineno, f"{module}.{alias.name}", module != CORE
            case ast.Attribute(ast.Name(owner), attribute) if owner in core_names:
                yield node.lineno, f"{CORE}.{attribute}", False
            case ast.Call(function, [ast.Constant(str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield node.lineno, name, True


def hidden_modules(core):
    """The core's modules, less any name that the package exports, as `estimate` may be both."""
    modules = {path.stem for path in core.iterdir()} - {"__init__"}
    for node in ast.walk(ast.parse((core / "__init__.py").read_bytes())):
        match node:
            case ast.Assign([ast.Name("__all__")], ast.List(items) | ast.Tuple(items)):
                modules -= {item.value for item in items if isinstance(item, ast.Constant)}
    return modules


def violations(root):
    plugins = plugin_packages(root)
    shipped_in = {package.name: distribution for package, distribution in plugins.items()}
    hidden = hidden_modules(root / CORE)
    for package, distribution in {root / CORE: None, **plugins}.items():
        for path in sorted(package.rglob("*.py")):
            for line, name, is_module in imports(path):
                top, part, *_ = [*name.split("."), None]
                place = f"{path.relative_to(root).as_posix()}:{line}: {name}"
                if top == CORE:
                    private = part and part not in PUBLIC and (is_module or part in hidden)
                    if distribution and private:
                        yield f"{place} is not public. Use {CORE}, its .plugin or its .noise."
                elif top.startswith("ppe_") and distribution is None:
                    yield f"{place} is a plugin, which the core must not import."
                elif top.startswith("ppe_") and shipped_in.get(top) != distribution:
                    yield f"{place} is a plugin of another distribution."


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent))
    print("\n".join(found) or "The import rules hold.")
    sys.exit(bool(found))
