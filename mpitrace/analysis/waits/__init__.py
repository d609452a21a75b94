"""Who waited for whom, and the critical path through those waits."""
