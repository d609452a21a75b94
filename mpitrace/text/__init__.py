"""Figures, names and tables as people read and write them."""
