"""Pairs sends with receives, and finds the members of each collective."""
