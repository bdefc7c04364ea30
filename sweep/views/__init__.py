"""Plots, the dashboard and the report. They read a results folder and never change its rows."""
