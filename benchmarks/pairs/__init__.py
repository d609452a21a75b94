"""Slow programs and their real fixes, for benchmarks/diagnosis.py."""
