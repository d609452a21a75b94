"""Runs the steps of a merge on many cores or machines, in bounded memory."""
