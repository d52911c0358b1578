"""A run folder: its identity, its journal, and its result files."""
