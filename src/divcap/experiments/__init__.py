"""Sets of training runs that are scored alike, with their tables and plots."""
