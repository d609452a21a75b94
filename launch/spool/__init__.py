"""A rank's spool, from the wrapper's side."""
