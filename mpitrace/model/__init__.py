"""What a trace is, whatever its source: its events, their kinds, and everything else about it."""
