"""Tells the profiler's own cost from the program's, among what CUPTI reports as overhead."""

import re
from functools import cache

from mpitrace.model.layout import Kind


@cache
def overhead_kind(name: str) -> Kind:
    """By the name that Kineto or Nsight Systems gives it."""
    if re.search("command buffer full", name, re.I):
        return Kind.BACKPRESSURE
    if re.search(r"compil|\bJIT\b|(module|function|kernel) load", name, re.I):
        return Kind.STARTUP
    return Kind.STALL
