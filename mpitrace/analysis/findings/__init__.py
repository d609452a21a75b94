"""Why the run is slow: causes, each with its code, its evidence, and what a fix would gain."""
