"""Observers and their channels."""
