"""What the readers of other profilers' formats build their recordings with."""
