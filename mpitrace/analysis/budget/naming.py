"""Names the code that some of the path's time was spent in."""

import re
from typing import NamedTuple

import numpy as np

from mpitrace.analysis.budget.categories import BLAMELESS, Category, among
from mpitrace.analysis.slices.labels import HOST_WORK, LAUNCH, NOT_BEGUN, kinds_of, label_of
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.columns.frames import Frame
from mpitrace.model.calls import Does
from mpitrace.model.code import NO_SITE, Site
from mpitrace.model.events import Integers, Mask
from mpitrace.model.kinds import KIND_SLOTS, is_gpu_work
from mpitrace.model.layout import ABSENT, Kind
from mpitrace.model.metadata import Row
from mpitrace.text.sites import file_and_line

#: With this share of some time, one thing stands for all of it; with the next, for most of it.
NEARLY_ALL, MOST = 0.9, 0.5
LONGEST_NAME = 80
#: Python names a nested function after all those around it. Its line tells which it is.
_OUTER_FUNCTIONS = re.compile(r"^.*<locals>\.(?=\w)")


class Named(NamedTuple):
    #: As "range `solve`", or "`smooth` (grid.c:12)".
    place: str
    site: Row | None
    #: How much of the time was spent there.
    share: float = 1.0

    @property
    def text(self) -> str:
        """To follow "in"."""
        return self.place if self.share >= NEARLY_ALL else f"{self.place} ({self.share:.0%})"

    @property
    def after_time(self) -> str:
        """To follow a length of time."""
        part = "" if self.share >= NEARLY_ALL else f", {self.share:.0%} of it"
        return f"{part} in {self.place}"


def codes_of(run_index: RunIndex, segments: Frame) -> Integers:
    """A number for each piece of code: a label and a function. Blameless time has one below 0."""
    codes = segments["label"] * (len(run_index.names) + 1) + segments["function"] + 1
    categories = segments["category"]
    return np.where(among(categories, *BLAMELESS), -1 - categories.astype(np.int64), codes)


def code_text(run_index: RunIndex, code: int) -> str:
    if code < 0:
        category = Category(-1 - code)
        return "waiting for a CPU" if category == Category.DESCHEDULED else category.key
    label, function = divmod(code, len(run_index.names) + 1)
    return quoted(run_index.names[function - 1]) if function else _label_text(run_index, label)


def largest(rows: Frame, key: str) -> tuple[int, float]:
    """The value of `key` with the most `ns`, ABSENT aside, and its share of all."""
    totals = rows.only(key, "ns").compress(rows[key] != ABSENT).folded(key)
    if not len(totals):
        return ABSENT, 0.0
    at = totals["ns"].argmax()
    return int(totals[key][at]), float(totals["ns"][at] / max(rows["ns"].sum(), 1e-9))


def site_keys(run_index: RunIndex, site: int) -> Row:
    return (NO_SITE if site == ABSENT else run_index.code.sites[site])._asdict()


def quoted(name: str) -> str:
    return f"`{name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + '…'}`"


def place_text(site: Row) -> str:
    """As "app.py:12"; without debug information, the library's name."""
    return file_and_line(Site(**site)) or ""


def call_site_text(site: Row) -> str:
    place, function = place_text(site), site["function"]
    if not function or function == "<module>":
        return place
    return quoted(_OUTER_FUNCTIONS.sub("", function)) + (f" ({place})" if place else "")


def name_code(run_index: RunIndex, rows: Frame) -> Named:
    """`rows` are some of the path's: `category`, `label`, `function`, `site`, `scope`, `ns`."""
    rows = Frame(**rows.columns | {"label": _without_profiler_steps(run_index, rows["label"])})
    named, owns = _largest_part(run_index, rows)
    share, (scope, scope_share) = _share(rows, owns), largest(rows, "scope")
    if share >= MOST:
        return named._replace(share=share)
    around, among_these = "many places", np.ones(len(rows), np.bool_)
    if scope_share >= MOST:
        around = f"range {quoted(run_index.names[scope])}"
        is_bare = (rows["label"] == scope * KIND_SLOTS + Kind.RANGE) & (rows["function"] == ABSENT)
        among_these = (rows["scope"] == scope) & ~is_bare
        around += f" ({scope_share:.0%})" * (scope_share < NEARLY_ALL)
    parts: list[Named] = []
    while among_these.any() and len(parts) < 2:
        part, owns = _largest_part(run_index, rows.compress(among_these), False)
        share = float(rows["ns"][among_these][owns].sum() / rows["ns"].sum())
        parts.append(part._replace(share=share))
        among_these[np.flatnonzero(among_these)[owns]] = False
    most = " and ".join(it.text for it in parts)
    return (
        Named(f"{around}, most of all {most}", parts[0].site)
        if parts
        else Named(around, named.site)
    )


def _share(rows: Frame, chosen: Mask) -> float:
    return float(rows["ns"][chosen].sum() / max(rows["ns"].sum(), 1e-9))


def _without_profiler_steps(run_index: RunIndex, labels: Integers) -> Integers:
    """Time that is only in `ProfilerStep#3` is the program's own code, like that in the others."""
    is_step = run_index.named(Does.PROFILER_STEP).take(labels // KIND_SLOTS, mode="clip")
    return np.where((kinds_of(labels) == Kind.RANGE) & is_step, HOST_WORK, labels)


def _largest_part(run_index: RunIndex, rows: Frame, with_scope: bool = True) -> tuple[Named, Mask]:
    """The sampled function or the event with the most time, and its rows."""
    sampled = rows["function"] != ABSENT
    function, function_share = largest(rows, "function")
    label, label_share = largest(rows.compress(~sampled), "label")
    by_function = function_share >= label_share * _share(rows, ~sampled) and function != ABSENT
    is_own_code = label == HOST_WORK or kinds_of(label) == Kind.RANGE
    owns = rows["function"] == function if by_function else ~sampled & (rows["label"] == label)
    own = rows.compress(owns)
    number, site_share = largest(own, "site")
    site = None if number == ABSENT else site_keys(run_index, number)
    if by_function:
        text = function_text(run_index, function, site)
    else:
        text = _label_text(run_index, label)
        if label == HOST_WORK and _share(own, own["category"] == Category.BLOCKED) >= NEARLY_ALL:
            text = "sleep, I/O or locks"
        if site and (where := call_site_text(site)):
            verb = "launched from" if kinds_of(label) in is_gpu_work else "called from"
            verb = "before a call made in" if is_own_code or label == LAUNCH else verb
            text += f" {'mostly ' * (site_share < NEARLY_ALL)}{verb} {where}"
    scope, scope_share = largest(own, "scope")
    if with_scope and scope_share >= NEARLY_ALL and quoted(run_index.names[scope]) not in text:
        text += f" in range {quoted(run_index.names[scope])}"
    return Named(text, site), owns


def function_text(run_index: RunIndex, name: int, site: Row | None) -> str:
    function = run_index.names[name]
    if site and site["function"] == "<module>":
        return f"the code at {place_text(site)}"
    return call_site_text((site or site_keys(run_index, ABSENT)) | {"function": function})


def _label_text(run_index: RunIndex, label: int) -> str:
    words = {HOST_WORK: "its own code", NOT_BEGUN: "whatever came before its first recorded event"}
    return words.get(label) or str(label_of(run_index.names, label))


def shares_text(run_index: RunIndex, rows: Frame, most: int = 2) -> str:
    """The labels with the most time, as "MPI_Wait (60%) and MPI_Send (31%)"."""
    totals = rows.only("label", "ns").folded("label")
    shares = totals["ns"] / max(totals["ns"].sum(), 1)
    order = np.argsort(-shares, kind="stable")[:most]
    if shares[order[0]] >= NEARLY_ALL:
        return _label_text(run_index, int(totals["label"][order[0]]))
    return " and ".join(
        f"{_label_text(run_index, int(totals['label'][at]))} ({shares[at]:.0%})"
        for at in order[shares[order] >= shares[order[0]] / 4]
    )
