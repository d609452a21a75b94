"""Puts all clocks on one time axis, with a bound on the error."""
