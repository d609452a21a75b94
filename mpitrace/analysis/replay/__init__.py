"""Replays the run with some durations changed, to predict what the change would gain."""
