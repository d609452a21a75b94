"""From separate recordings to one trace: links, matched messages and a common clock."""
