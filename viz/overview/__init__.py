"""How busy each lane was, in bins of time, for views with too many events to draw."""
