"""Attaches the recorder to a GPU's driver, and samples the GPU."""
