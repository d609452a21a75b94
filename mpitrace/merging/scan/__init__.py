"""Reads every event, checks it, and links it to its launch or its posting."""
