"""Limits a report to some ranks, a time window or a stage."""
