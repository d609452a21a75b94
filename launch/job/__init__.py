"""The traced program, its launcher and the processes around it."""
