"""Dask clients from a description of a cluster."""
