"""The part of a run that is exported."""

from mpitrace.scope import Scope

__all__ = ["Scope"]
