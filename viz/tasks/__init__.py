"""Divides the work of a page among workers."""
