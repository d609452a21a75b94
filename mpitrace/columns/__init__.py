"""Array operations on tables that are held column by column."""
