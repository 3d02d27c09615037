"""The steps of collect.py. They meet in a folder, and only `timing` runs anything on the GPU."""
