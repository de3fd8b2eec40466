"""The Matrix Market format, read strictly: every line is checked against the header."""
