"""Arranges a list of operations so that the kernels keep their data in the cache.

A *stage* is a run of operations that treat each row separately, so a block of rows can go through all of it alone. A *pass*
is a run within a stage whose results have one width. A pass with a linear layer is done a strip of columns at a time, and any
other a few rows at a time. A value gets only as much memory as that order of work needs.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from app.models.embedder.kernels.library import Kernels

# As in c/quantise.h and c/program.h.
GROUP = 256
_SLOT = GROUP + 64
_WIDEST_PANEL = 64
_ARGUMENTS, _OPERANDS = 4, 6
# Rows that are a power of two apart would compete for the same lines of the cache.
_ROW_PADDING = 64


class Scope(IntEnum):
    CONSTANT = 0
    GIVEN = 1  # The caller's memory.
    WHOLE = 2  # Every row, for a value that crosses stages.
    BLOCK = 3  # A block's rows, for a value that crosses passes.
    STRIP = 4


class Reach(IntEnum):
    """How much of its inputs an operation reads for one value of its result."""

    GRANULE = 0  # A run of columns in the same row.
    ROW = 1
    NEIGHBOURS = 2
    SEQUENCE = 3


@dataclass(eq=False)
class Value:
    width: int
    pooling: int = 1  # How many input rows make one row of this value.
    terms: int = 0  # The number of quantised terms, or 0 for floats.
    given: str | None = None  # Its name, for an input or the output.
    constant_at: int | None = None


@dataclass(eq=False)
class Op:
    name: str
    result: Value
    operands: list[Value]
    arguments: list[int]
    reach: Reach
    granule: int


@dataclass(eq=False)
class _Pass:
    ops: list[Op] = field(default_factory=list)

    @property
    def width(self) -> int:
        return self.ops[0].result.width

    @property
    def granule(self) -> int:
        """The narrowest strip of columns that this pass can be done in. Zero if it is done by rows."""
        in_strips = self.ops[0].reach is Reach.ROW
        return max(_WIDEST_PANEL, *(op.granule for op in self.ops)) if in_strips else 0

    def takes(self, op: Op) -> bool:
        if op.result.width != self.width:
            return False
        if op.reach is Reach.ROW:
            return bool(self.granule) and all(own.result is not op.operands[0] for own in self.ops)
        return not self.granule or op.granule <= GROUP


def _stages(ops: Sequence[Op]) -> list[list[_Pass]]:
    stages: list[list[_Pass]] = []
    for previous, op in pairwise([None, *ops]):
        assert op
        if not previous or previous.reach is Reach.SEQUENCE or op.reach >= Reach.NEIGHBOURS:
            stages.append([_Pass()])
        elif not stages[-1][-1].takes(op):
            stages[-1].append(_Pass())
        stages[-1][-1].ops.append(op)
    return stages


class _Layout:
    """Assigns memory to values, so that no two values in use at the same time overlap. Sizes and offsets are in bytes a row."""

    def __init__(self, stages: list[list[_Pass]]) -> None:
        self.given: list[Value] = []
        self.sizes = dict.fromkeys((Scope.WHOLE, Scope.BLOCK, Scope.STRIP), 0)
        self.tensors: dict[Value, tuple[int, int, int, int]] = {}
        self._free: dict[tuple[int, int], list[int]] = defaultdict(list)
        # The stage, pass and operation that read each value last.
        self._last = {
            value: (stage, run, op)
            for stage in stages
            for run in stage
            for op in run.ops
            for value in op.operands
        }
        for stage in stages:
            # Parts of a stage or a pass run at different times, so its values are freed only after all of it.
            for run in stage:
                for op in run.ops:
                    self._place(stage, run, op)
                    self._release(Scope.STRIP, [op])
                self._release(Scope.BLOCK, run.ops)
            self._release(Scope.WHOLE, [op for run in stage for op in run.ops])

    def _place(self, stage: list[_Pass], run: _Pass, op: Op) -> None:
        value = op.result
        for outer in (*op.operands, value):
            if outer.constant_at is not None:
                self.tensors[outer] = Scope.CONSTANT, outer.constant_at, 0, 4 * GROUP
            elif outer.given and outer not in self.tensors:
                self.tensors[outer] = Scope.GIVEN, len(self.given), 4 * outer.width, 4 * GROUP
                self.given.append(outer)
        if value.given:
            return
        last_stage, last_pass, _ = self._last[value]
        scope = (
            Scope.WHOLE
            if last_stage is not stage
            else Scope.STRIP
            if last_pass is run and run.granule
            else Scope.BLOCK
        )
        group_bytes = value.terms * _SLOT or 4 * GROUP
        stride = (1 if scope is Scope.STRIP else value.width // GROUP) * group_bytes + (
            0 if value.terms else _ROW_PADDING
        )
        if op.reach is Reach.GRANULE:
            for source in op.operands:
                tensor = self.tensors[source]
                if (
                    self._is_last(op, source)
                    and tensor[0] == scope != Scope.WHOLE
                    and tensor[2:] == (stride, group_bytes)
                ):
                    self.tensors[value] = tensor
                    del self._last[source]
                    return
        if free := self._free[scope, stride]:
            offset = free.pop()
        else:
            offset = self.sizes[scope]
            self.sizes[scope] += stride
        self.tensors[value] = scope, offset, stride, group_bytes

    def _is_last(self, op: Op, value: Value) -> bool:
        return value in self._last and self._last[value][2] is op

    def _release(self, scope: Scope, ops: Sequence[Op]) -> None:
        for op in ops:
            for value in op.operands:
                own_scope, offset, stride, _ = self.tensors[value]
                if own_scope == scope and self._is_last(op, value):
                    self._free[scope, stride].append(offset)
                    del self._last[value]


def _ranges(runs: Sequence[Sequence[object]]) -> list[tuple[int, int]]:
    return list(pairwise(accumulate(map(len, runs), initial=0)))


def write_program(path: Path, ops: Sequence[Op], kernels: Kernels) -> None:
    """Writes the program as tables, each of which holds one of c/program.h's structures.

    The last operation makes the output.
    """
    stages = _stages(ops)
    passes = [run for stage in stages for run in stage]
    layout = _Layout(stages)

    def op_row(op: Op) -> list[int]:
        arguments = op.arguments + [0] * (_ARGUMENTS - len(op.arguments))
        tensors = [number for value in (op.result, *op.operands) for number in layout.tensors[value]]
        return [kernels.op_code(op.name), *arguments, *tensors, *[0] * 4 * (_OPERANDS - len(op.operands))]

    def stage_row(first: Op) -> list[int]:
        return [first.result.pooling, first.reach is Reach.SEQUENCE]

    tables = {
        "ops": [op_row(op) for op in ops],
        "passes": [
            [*span, run.width, run.granule]
            for span, run in zip(_ranges([run.ops for run in passes]), passes, strict=True)
        ],
        "stages": [
            [*span, *stage_row(stage[0].ops[0])] for span, stage in zip(_ranges(stages), stages, strict=True)
        ],
        "sizes": list(layout.sizes.values()),
        "shapes": [[value.width, value.pooling] for value in layout.given],
    }
    with path.open("wb") as file:
        np.savez(
            file,
            allow_pickle=False,
            names=[str(value.given) for value in layout.given],
            **{name: np.array(table, np.int64) for name, table in tables.items()},
        )
