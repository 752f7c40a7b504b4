"""The native half of the table engine. Importing the kernel loads numba."""
