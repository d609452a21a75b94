"""timeline.html: the whole report in one file that needs no server and no network."""

import base64
import hashlib
import html
import io
import tempfile
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template
from typing import IO

from mpitrace.errors import MpitraceError
from mpitrace.replacing import replacing
from mpitrace.store.merged_file import MergedFile
from mpitrace.viz import documents
from mpitrace.viz.blocks import BlockStore
from mpitrace.viz.drawing import draw
from mpitrace.viz.linker import link, page_file
from mpitrace.viz.packing import element, pack_bytes, pack_document
from mpitrace.viz.redaction import Redaction, Verbatim
from mpitrace.viz.scope import Scope

#: Room for 50 million events at 8 bytes each.
DEFAULT_MAX_BYTES = 400_000_000
#: A notebook stores its outputs in its own file, and sends them through a socket.
NOTEBOOK_MAX_BYTES = 30_000_000

_ENDING = b"</body></html>\n"
#: The index's own keys and the note of what was left out.
_INDEX_FRAME_BYTES = 512


def write_report(
    merged: MergedFile,
    path: Path,
    *,
    redact: bool = False,
    max_bytes: int = DEFAULT_MAX_BYTES,
    ranks: Collection[int] | None = None,
    window_ns: tuple[int, int] | None = None,
) -> None:
    """Writes the page. The overview and the tables are kept even if they exceed `max_bytes`."""
    Timeline(merged, redact=redact, max_bytes=max_bytes, ranks=ranks, window_ns=window_ns).save(
        path
    )


@dataclass(frozen=True)
class Timeline:
    """The page of a merged trace. Shows itself in a notebook."""

    merged: MergedFile
    _: KW_ONLY
    redact: bool = False
    max_bytes: int = DEFAULT_MAX_BYTES
    ranks: Collection[int] | None = None
    window_ns: tuple[int, int] | None = None

    def save(self, path: str | PathLike[str]) -> None:
        if Path(path).suffix == ".h5":
            raise MpitraceError(f"{path} is the name of a trace; name the page like run.html")
        scope = Scope.choose(self.merged, self.ranks, self.window_ns)
        with (
            replacing(Path(path)) as temporary,
            temporary.open("wb") as page,
            # Beside the page, since /tmp on a cluster is often small or held in memory.
            tempfile.TemporaryFile(dir=temporary.parent) as spill,
        ):
            self._write(scope, page, spill)

    def _repr_html_(self) -> str:
        page = io.BytesIO()
        small = replace(self, max_bytes=min(self.max_bytes, NOTEBOOK_MAX_BYTES))
        small._write(Scope.choose(self.merged, self.ranks, self.window_ns), page, io.BytesIO())
        return (
            '<iframe title="mpitrace timeline" sandbox="allow-scripts allow-downloads" '
            'style="width: 100%; height: 720px; border: 0" '
            f'srcdoc="{html.escape(page.getvalue().decode())}"></iframe>'
        )

    def _write(self, scope: Scope, page: IO[bytes], spill: IO[bytes]) -> None:
        merged = self.merged
        censor = Redaction(merged.run.hosts) if self.redact else Verbatim()
        blocks = BlockStore(spill, self.max_bytes, len(scope.processes))
        drawing = draw(merged, scope, blocks)

        opening = [
            _head(),
            element("manifest", pack_document(documents.manifest(merged, scope, drawing, censor))),
            element("overview", drawing.overview.packed_base()),
        ]
        plotly = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
        after_first_view = [
            element("appendix", pack_document(documents.appendix(merged, drawing, censor))),
            element("plotly", pack_bytes(plotly)),
        ]
        # A trace that was merged in memory has no file that a command could name.
        source = censor.command([str(merged.path)])[0] if not merged.scratch else "PATH"
        # An index of no blocks is the least that the page needs; each block pays for its entry.
        bare_index = pack_document(drawing.overview.sheets) + pack_document(source)
        fixed = [*opening, *after_first_view, element("index", bare_index), _ENDING]
        blocks.trim(self.max_bytes - sum(map(len, fixed)) - _INDEX_FRAME_BYTES)

        page.writelines(opening)
        page.write(element("index", pack_document(documents.index(drawing, blocks, source))))
        page.writelines(after_first_view)
        page.writelines(blocks.elements())
        page.write(_ENDING)


def _head() -> bytes:
    script = link("main.js", documents.constants())
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = Template(page_file("page.html"))
    return template.substitute(style=page_file("page.css"), script=script, digest=digest).encode()
