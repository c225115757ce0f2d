"""Input: frames, the schema of the columns, weights and sources of rows."""
