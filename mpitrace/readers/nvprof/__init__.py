"""Traces of nvprof."""
