"""Finds the files of one run, and gives each process its rank."""
