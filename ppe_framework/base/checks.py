"""A named diagnostic with its verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Check:
    """A measured `value`, whether it `passed`, and a `message` that says what it means.

    Where the data bound a parameter on one side only, `limits` has its `(low, high)` by name.
    """

    value: float
    passed: bool
    message: str
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        # NumPy scalars would fail `passed is True` and JSON.
        object.__setattr__(self, "value", float(self.value))
        object.__setattr__(self, "passed", bool(self.passed))
