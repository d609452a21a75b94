"""Marks the times of one slice that fit a wasteful pattern."""
