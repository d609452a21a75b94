"""Which lane, and which row in it, each event is drawn in."""
