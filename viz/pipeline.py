"""Makes the parts of a page on all workers, in one pass over the trace."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from mpitrace.parallel.progress import Step
from mpitrace.parallel.workers import Workers
from mpitrace.selection.rows import Scope
from mpitrace.viz import documents
from mpitrace.viz.overview.grid import Grid
from mpitrace.viz.payload.blocks import BUFFER_BYTES, BlockWriter, Cutoff, block_file
from mpitrace.viz.payload.packing import element, pack_bytes, pack_document
from mpitrace.viz.redaction import Verbatim
from mpitrace.viz.tasks.cutting import Part, cut_into_parts
from mpitrace.viz.tasks.drawing import Drawn, draw_part
from mpitrace.viz.tasks.size_limit import foresee_cutoff


@dataclass(frozen=True)
class Plan:
    """What all tasks share."""

    scope: Scope
    censor: Verbatim
    grid: Grid
    cutoff: Cutoff
    #: Where they leave their blocks.
    directory: Path
    writers: int

    @contextmanager
    def block_writer(self, number: int) -> Iterator[BlockWriter]:
        with block_file(self.directory, number).open("wb", BUFFER_BYTES) as file:
            yield BlockWriter(file, self.cutoff, number, self.writers)


def draw(scope: Scope, censor: Verbatim, max_bytes: int, workers: Workers) -> tuple[Cutoff, Drawn]:
    """The blocks that it tells of lie in the workers' scratch directory."""
    grid, parts = Grid.choose(scope, max_bytes), cut_into_parts(scope)
    cutoff = foresee_cutoff(scope, grid, max_bytes)
    # The last writer is for the blocks that are made here.
    plan = Plan(scope, censor, grid, cutoff, workers.scratch, len(parts) + 1)
    drawn = Drawn.blank(scope, grid)
    for result in workers.map(Step.PAGE, _run, plan, [None, *enumerate(parts)]):
        drawn.extend(result)
    with plan.block_writer(len(parts)) as blocks:
        drawn.lanes.add_overlap(blocks)
    drawn.stored += blocks.stored
    return cutoff, drawn


def _run(plan: Plan, task: tuple[int, Part] | None) -> Drawn:
    """Draws a part of a table; or, given none, packs what depends on no table."""
    if task:
        number, part = task
        with plan.block_writer(number) as blocks:
            return draw_part(plan.scope, plan.grid, blocks, part)
    drawn = Drawn.blank(plan.scope, plan.grid)
    packed = {
        "manifest": pack_document(documents.manifest(plan.scope, plan.censor)),
        "appendix": pack_document(documents.appendix(plan.scope.merged, plan.censor)),
        "plotly": pack_bytes((files("plotly") / "package_data" / "plotly.min.js").read_bytes()),
    }
    drawn.elements = {name: element(name, text) for name, text in packed.items()}
    return drawn
