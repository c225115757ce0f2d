"""One density for a table of mixed columns, and how it is fitted."""
