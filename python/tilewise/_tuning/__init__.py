"""Tuning from Python: what the package puts in the terms of the library's search."""
