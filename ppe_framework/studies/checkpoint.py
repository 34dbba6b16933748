"""Studies keep their finished tasks as single fits keep their evaluations."""

from ppe_framework.estimation.checkpoint import Occupied, open_checkpoint

__all__ = ["Occupied", "open_checkpoint"]
