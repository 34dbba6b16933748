"""A named diagnostic with its verdict."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """A measured `value`, whether it `passed`, and a `message` that says what it means."""

    value: float
    passed: bool
    message: str

    def __post_init__(self) -> None:
        # NumPy scalars would fail `passed is True` and JSON.
        object.__setattr__(self, "value", float(self.value))
        object.__setattr__(self, "passed", bool(self.passed))
