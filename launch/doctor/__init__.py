"""Tries out what can be recorded on this machine."""
