"""A model's data blocks as checked cells."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from genelang.data.binding import wanted_columns
from genelang.data.cells import Cells
from genelang.data.frames import frame_table
from genelang.data.gather import gather
from genelang.data.input_files import input_digests
from genelang.data.table import read_table
from genelang.diagnostics import Diagnostic, InputError
from genelang.model.checked import CheckedModel
from genelang.model.parts import DataBlock


def load_data(model: CheckedModel, frames: Sequence[Any] | Any | None = None) -> tuple[Cells, ...]:
    """One table for each data block; none for a model without one. The mistakes of all are raised together.

    `frames` are data frames that replace the blocks' files: one, or a list with one for each block.
    """
    blocks = model.data
    if frames is not None:
        frames = frames if isinstance(frames, list | tuple) else [frames]
        blocks = blocks or (DataBlock(Path(), {}, None),) * len(frames)
        if len(frames) != len(blocks):
            cause = f"the model has {len(blocks)} data block(s), but {len(frames)} data frame(s) were given"
            raise InputError(Diagnostic(cause, blocks[0].span, "give one for each block, in their order"))
    found: list[Cells] = []
    faults: list[Diagnostic] = []
    for index, block in enumerate(blocks):
        wanted = wanted_columns(model, block)
        try:
            if frames is None:
                table = read_table(block.path, wanted, block.span, block.sheet)
            else:
                table = frame_table(
                    frames[index], wanted, f"data frame {index + 1}" if frames[1:] else "the data frame"
                )
            found.append(gather(model, block, table))
        except InputError as error:
            faults += error.diagnostics
    try:
        input_digests(model)
    except InputError as error:
        faults += error.diagnostics
    if faults:
        raise InputError(*faults)
    return tuple(found)
