"""Turns recorded addresses into functions and lines, and finds the site of each call path."""
