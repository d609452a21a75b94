"""Python that runs inside the traced program."""
