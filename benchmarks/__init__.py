"""Speed measurements. Each module that can be run prints a table."""
