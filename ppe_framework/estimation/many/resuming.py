"""Keep each finished block of sets in a checkpoint, so that the same call goes on from there."""

import base64
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ppe_framework.estimation.checkpoint import Checkpoint
from ppe_framework.estimation.estimate import core_versions
from ppe_framework.estimation.fingerprint import digest, problem_parts
from ppe_framework.estimation.many.answers import Answer, BlockResult
from ppe_framework.estimation.many.blocks import Block
from ppe_framework.estimation.many.plan import Plan
from ppe_framework.results.sets.marginals import KINDS
from ppe_framework.results.storage.values import Encoder, decode

CLASSES = {one.__name__: one for one in (BlockResult, Answer, *KINDS.values())}


def claim(kept: Checkpoint, plan: Plan, method: Any, blocks: Iterable[Block]) -> None:
    """Refuse a folder that holds other sets, or another statement or method for them."""
    settings = {name: plan.settings[name] for name in ("draws", "seed")}
    data = [digest([block, block.masked]) for block in blocks]
    parts = {"sets": data, "method": method, "versions": core_versions(), **settings}
    identity = problem_parts(plan.problem, is_slow=True) | {k: digest(v) for k, v in parts.items()}
    kept.claim(identity, plan.settings["seed"], "problem")
    kept.hold()


def seeded(kept: Checkpoint, plan: Plan, sample: Block) -> Plan:
    """`plan.seeded(sample)`, whose searches are made only once."""
    if not (found := [*kept.records("seeds")]):
        kept.keep([("seeds", 0, seeds := plan.seeded(sample).seeds.tolist())])
    return dataclasses.replace(plan, seeds=np.array(found[0] if found else seeds))


def unfinished(
    kept: Checkpoint | None, label: str, blocks: Iterable[Block], enter: Callable[..., None]
) -> Iterator[Block]:
    """The `blocks` that are still to do. The outcomes of the others go to `enter`."""
    for block in blocks:
        first = int(block.sets[0])
        if records := [*kept.records(label, first, first)] if kept else []:
            enter(_restored(*records[0]))
        else:
            yield block


def keep(kept: Checkpoint | None, label: str, done: Iterable[tuple[Block, BlockResult]]) -> None:
    if kept:
        kept.keep((label, int(block.sets[0]), _record(outcome)) for block, outcome in done)


def _record(outcome: BlockResult) -> tuple[Any, dict[str, Any]]:
    def plain(value: Any) -> Any:
        if type(value) in CLASSES.values():
            parts = {one.name: plain(getattr(value, one.name)) for one in dataclasses.fields(value)}
            return {"class": type(value).__name__, **parts}
        return [plain(one) for one in value] if isinstance(value, list) else value

    content = (encoder := Encoder())(plain(outcome))
    arrays = encoder.arrays.items()
    return content, {k: (a.dtype.str, base64.b64encode(a.tobytes()).decode()) for k, a in arrays}


def _restored(content: Any, arrays: dict[str, Any]) -> BlockResult:
    def read(name: str) -> Any:
        return np.frombuffer(base64.b64decode(arrays[name][1]), arrays[name][0]).copy()

    def built(value: Any) -> Any:
        if isinstance(value, dict) and "class" in value:
            return CLASSES[value.pop("class")](**{k: built(one) for k, one in value.items()})
        return [built(one) for one in value] if isinstance(value, list) else value

    return built(decode(content, read))  # type: ignore[no-any-return]
