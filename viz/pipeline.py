"""Runs the tasks that build a page's data on all workers, in one pass over the trace."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from mpitrace.parallel.progress import Phase
from mpitrace.parallel.workers import Workers
from mpitrace.selection.selection import Selection
from mpitrace.viz import documents
from mpitrace.viz.overview.grid import Grid
from mpitrace.viz.payload.blocks import BUFFER_BYTES, BlockWriter, Cutoff, block_file
from mpitrace.viz.payload.packing import element, pack_bytes, pack_document
from mpitrace.viz.redaction import Verbatim
from mpitrace.viz.tasks.cutting import DrawTask, cut_into_tasks
from mpitrace.viz.tasks.drawing import Drawn, draw_task
from mpitrace.viz.tasks.size_limit import estimate_cutoff


@dataclass(frozen=True)
class PageSetup:
    """What all tasks share."""

    selection: Selection
    censor: Verbatim
    grid: Grid
    cutoff: Cutoff
    #: Each task writes its blocks to a file in here.
    directory: Path
    writers: int

    @contextmanager
    def block_writer(self, number: int) -> Iterator[BlockWriter]:
        with block_file(self.directory, number).open("wb", BUFFER_BYTES) as file:
            yield BlockWriter(file, self.cutoff, number, self.writers)


def draw(
    selection: Selection, censor: Verbatim, max_bytes: int, workers: Workers
) -> tuple[Cutoff, Drawn]:
    """Returns the locations of the blocks, which are written to the workers' scratch directory."""
    grid, tasks = Grid.choose(selection, max_bytes), cut_into_tasks(selection)
    cutoff = estimate_cutoff(selection, grid, max_bytes)
    # The last writer is for the blocks that are made here.
    setup = PageSetup(selection, censor, grid, cutoff, workers.scratch, len(tasks) + 1)
    drawn = Drawn.blank(selection, grid)
    for result in workers.map(Phase.PAGE, _run, setup, [None, *enumerate(tasks)]):
        drawn.extend(result)
    with setup.block_writer(len(tasks)) as blocks:
        drawn.lanes.add_overlap(blocks)
    drawn.locations += blocks.locations
    return cutoff, drawn


def _run(setup: PageSetup, numbered: tuple[int, DrawTask] | None) -> Drawn:
    """Draws one task; or, given None, packs the JSON documents and plotly.js."""
    if numbered:
        number, task = numbered
        with setup.block_writer(number) as blocks:
            return draw_task(setup.selection, setup.grid, blocks, task)
    drawn = Drawn.blank(setup.selection, setup.grid)
    packed = {
        "manifest": pack_document(documents.manifest(setup.selection, setup.censor)),
        "appendix": pack_document(documents.appendix(setup.selection.merged, setup.censor)),
        "code": pack_document(documents.code(setup.selection.merged, setup.censor)),
        "plotly": pack_bytes((files("plotly") / "package_data" / "plotly.min.js").read_bytes()),
    }
    drawn.elements = {name: element(name, text) for name, text in packed.items()}
    return drawn
