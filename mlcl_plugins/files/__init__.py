"""Reading, tables, writing, errors, checkpoints and HTML, for both halves."""
