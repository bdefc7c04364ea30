"""Figures of merit, their intervals, and comparisons between them."""
