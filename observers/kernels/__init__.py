"""The compiled fast path. Importing any module here imports Numba."""
