"""The recorder's own spools."""
