"""timeline.html: the whole report in one file that needs no server and no network."""

import base64
import hashlib
import html
import io
from os import PathLike
from pathlib import Path
from string import Template
from typing import IO

from mpitrace.errors import MpitraceError
from mpitrace.parallel.workers import working
from mpitrace.selection.selection import Selection
from mpitrace.store.replacing import writing
from mpitrace.text.units import format_bytes
from mpitrace.viz import documents
from mpitrace.viz.linker import link, page_file
from mpitrace.viz.payload.blocks import BUFFER_BYTES, KeptBlocks
from mpitrace.viz.payload.packing import element, pack_document
from mpitrace.viz.pipeline import draw
from mpitrace.viz.redaction import Redaction, Verbatim
from mpitrace.viz.tasks.cutting import is_worth_a_pool

#: Room for 50 million events at 8 bytes each.
DEFAULT_MAX_BYTES = 400_000_000
#: A notebook stores its outputs in its own file, and sends them through a socket.
NOTEBOOK_MAX_BYTES = 30_000_000

_ENDING = b"</body></html>\n"
#: The index's own keys and the note of what was left out.
_INDEX_FRAME_BYTES = 512


class Timeline:
    """The page of a trace. It shows itself in a notebook, and `save` writes it."""

    def __init__(
        self, selection: Selection, *, redact: bool, max_bytes: int, workers: int | None
    ) -> None:
        """Use `Trace.timeline` to get one."""
        self._selection, self._redact = selection, redact
        self._max_bytes, self._workers = max_bytes, workers

    def save(self, path: str | PathLike[str]) -> str | None:
        """Returns a sentence on what the size limit left out, if anything."""
        if Path(path).suffix == ".h5":
            raise MpitraceError(f"{path} is the name of a trace; name the page like run.html")
        with writing(Path(path), BUFFER_BYTES) as (page, scratch_directory):
            is_whole = self._write(self._max_bytes, page, scratch_directory)
            size = page.tell()
        limit = f"its size limit of {format_bytes(self._max_bytes)}"
        if size > self._max_bytes:
            least = f"its overview and tables alone take {format_bytes(size)}"
            return f"the page has no single events, and is still over {limit}: {least}"
        return None if is_whole else f"the page leaves out detail for {limit}, and says which"

    def _repr_html_(self) -> str:
        page, max_bytes = io.BytesIO(), min(self._max_bytes, NOTEBOOK_MAX_BYTES)
        self._write(max_bytes, page, None)
        return (
            '<iframe title="mpitrace timeline" sandbox="allow-scripts allow-downloads" '
            'style="width: 100%; height: 720px; border: 0" '
            f'srcdoc="{html.escape(page.getvalue().decode())}"></iframe>'
        )

    def _write(self, max_bytes: int, page: IO[bytes], beside: Path | None) -> bool:
        """Returns whether everything fitted."""
        selection, merged = self._selection, self._selection.merged
        censor = Redaction(merged.run.hosts) if self._redact else Verbatim()
        with working(self._workers if is_worth_a_pool(selection) else 1, beside) as workers:
            cutoff, drawn = draw(selection, censor, max_bytes, workers)
            opening = [
                _head(),
                drawn.elements["manifest"],
                element("layout", pack_document(documents.layout(drawn))),
                element("overview", drawn.lanes.overview.packed_base()),
            ]
            after_first_view = [
                drawn.elements["appendix"],
                element("transfers", pack_document(documents.transfers(drawn))),
                drawn.elements["code"],
                drawn.elements["plotly"],
            ]
            # A trace that was merged in memory has no file that a command could name.
            source = censor.command([str(merged.path)])[0] if not merged.scratch else "PATH"
            # The empty index counts as fixed size; each block is charged for its own entry.
            bare_index = pack_document(drawn.lanes.overview.sheets) + pack_document(source)
            fixed = [*opening, *after_first_view, element("index", bare_index), _ENDING]
            room = max_bytes - sum(map(len, fixed)) - _INDEX_FRAME_BYTES
            blocks = KeptBlocks(drawn.locations, cutoff, room)

            page.writelines(opening)
            page.write(element("index", pack_document(documents.index(drawn, blocks, source))))
            page.writelines(after_first_view)
            page.writelines(blocks.elements(workers.scratch))
            page.write(_ENDING)
        return blocks.cutoff.keeps_all


def _head() -> bytes:
    script = link("main.js", documents.constants())
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = Template(page_file("page.html"))
    return template.substitute(style=page_file("page.css"), script=script, digest=digest).encode()
