"""Zarr stores of cases: their layout, reading, checking and writing."""
