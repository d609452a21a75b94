"""Cuts a trace into slices of time, and combines what is measured in each."""
