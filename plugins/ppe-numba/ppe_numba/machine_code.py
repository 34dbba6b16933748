"""From a tape to machine code, through LLVM. Nothing that a user typed is in the code.

Each function takes one array with a place for each of the tape's slots. It reads from there what
it does not compute itself, and writes there what is wanted of it.
"""

import struct
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

ARITHMETIC = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "fmod": "frem",
}
TESTS = {
    "less": "olt", "less_equal": "ole", "greater": "ogt", "greater_equal": "oge", "equal": "oeq",
    "not_equal": "une",
}  # fmt: skip
SAME_IN_C = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan sinh cosh tanh erf erfc hypot"
CALLS = {
    **{name: name for name in SAME_IN_C.split()},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **{name: f"llvm.{name}.f64" for name in ("sqrt", "fabs", "floor", "ceil", "trunc", "rint")},
    "absolute": "llvm.fabs.f64",
    "power": "pow",
}
# The others are written with those. `f(name, *operands)` adds a step.
COMPOSED: dict[str, Any] = {
    "positive": lambda f, a: a,
    "real": lambda f, a: a,
    "conjugate": lambda f, a: a,
    "negative": lambda f, a: f("multiply", -1.0, a),
    "square": lambda f, a: f("multiply", a, a),
    "reciprocal": lambda f, a: f("divide", 1.0, a),
    "times": lambda f, a, b: f("number", f("multiply", a, b)),
    "maximum": lambda f, a, b: f("where", f("less", a, b), b, f("where", f("equal", b, b), a, b)),
    "minimum": lambda f, a, b: f("negative", f("maximum", f("negative", a), f("negative", b))),
    "sign": lambda f, a: f("where", f("greater", a, 0.0), 1.0, f("maximum", f("floor", a), -1.0)),
    "heaviside": lambda f, a, b: f("where", a, f("maximum", f("sign", a), 0.0), b),
    "logical_not": lambda f, a: f("equal", a, 0.0),
    "logical_and": lambda f, a, b: f("where", a, f("not_equal", b, 0.0), 0.0),
    "logical_or": lambda f, a, b: f("where", a, 1.0, f("not_equal", b, 0.0)),
    "remainder": lambda f, a, b: f(
        "where", f("less", f("multiply", r := f("fmod", a, b), b), 0.0), f("add", r, b), r
    ),
    "floor_divide": lambda f, a, b: f(
        "rint", f("divide", f("subtract", a, f("remainder", a, b)), b)
    ),
    "expit": lambda f, a: f("reciprocal", f("add", 1.0, f("exp", f("negative", a)))),
    "ndtr": lambda f, a: f("multiply", 0.5, f("erfc", f("multiply", a, -(0.5**0.5)))),
}
KNOWN = {"constant", "where", *ARITHMETIC, *TESTS, *CALLS, *COMPOSED}


class MachineCode:
    """A function for each of `wanted`, a pair: the slots to give, and those that are given already.

    The `addresses` are good for as long as this object lives.
    """

    def __init__(
        self, tape: Any, wanted: Sequence[tuple[Collection[int], Collection[int]]], is_hot: bool
    ) -> None:
        from llvmlite import binding

        self._declarations: set[str] = set()
        source = [self._function(f"f{i}", tape, *one) for i, one in enumerate(wanted)]
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_default_triple().create_target_machine(
            opt=int(is_hot), jit=True
        )
        module = binding.parse_assembly("\n".join([*source, *sorted(self._declarations)]))
        self._engine = binding.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        self.addresses = np.array(
            [self._engine.get_function_address(f"f{i}") for i in range(len(wanted))]
        )

    def _function(
        self, name: str, tape: Any, wanted: Collection[int], given: Collection[int]
    ) -> str:
        steps, needed = dict(enumerate(tape.steps, tape.inputs)), set(wanted)
        for slot, (function, *operands) in reversed(steps.items()):
            if slot in needed and slot not in given and function != "constant":
                needed.update(operands)
        self._lines: list[str] = []
        values: dict[int, Any] = {}

        def value_of(slot: int) -> Any:
            if slot not in values:
                values[slot] = self._line(f"load double, double* {self._place(slot)}")
            return values[slot]

        for slot, (function, *operands) in steps.items():
            if function == "constant":
                values[slot] = operands[0]
            elif slot in needed and slot not in given:
                values[slot] = self._step(function, *map(value_of, operands))
            if slot in wanted and slot not in given:
                self._lines.append(
                    f"store double {_text(values[slot])}, double* {self._place(slot)}"
                )
        return "\n".join([f"define void @{name}(double* %slots) {{", *self._lines, "ret void\n}"])

    def _step(self, name: str, *operands: Any) -> Any:
        if name == "power" and operands[1] in (1, 2, 3, 4):
            base, rest = operands[0], operands[1] - 1
            return self._step("multiply", base, self._step(name, base, rest)) if rest else base
        if name in COMPOSED:
            return COMPOSED[name](self._step, *operands)
        a, b, c = (*map(_text, operands), "", "")[:3]
        if name in ARITHMETIC:
            return self._line(f"{ARITHMETIC[name]} double {a}, {b}")
        if name in CALLS:
            self._declarations.add(
                f"declare double @{CALLS[name]}({', '.join(['double'] * len(operands))})"
            )
            return self._line(f"call double @{CALLS[name]}(double {a}{b and ', double '}{b})")
        if name in TESTS:
            test, yes, no = f"{TESTS[name]} double {a}, {b}", "1.0", "0.0"
        elif name == "number":  # 0 in place of NaN
            test, yes, no = f"ord double {a}, 0.0", a, "0.0"
        else:
            test, yes, no = f"une double {a}, 0.0", b, c
        return self._line(f"select i1 {self._line(f'fcmp {test}')}, double {yes}, double {no}")

    def _place(self, slot: int) -> str:
        return self._line(f"getelementptr double, double* %slots, i64 {slot}")

    def _line(self, instruction: str) -> str:
        self._lines.append(f"%v{len(self._lines)} = {instruction}")
        return f"%v{len(self._lines) - 1}"


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else "0x" + struct.pack(">d", value).hex()
