"""The steps of a periodic run: where they begin, and which stand out."""
