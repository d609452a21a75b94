"""Parsing, and the options that several commands take."""
