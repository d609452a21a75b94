"""How data is packed into the page."""
