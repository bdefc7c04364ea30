"""Simulated scans in a study: their files, their cached stages and their tasks."""
