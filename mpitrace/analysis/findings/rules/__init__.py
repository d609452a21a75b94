"""Each rule looks at the whole run's marked path, and proposes causes."""
