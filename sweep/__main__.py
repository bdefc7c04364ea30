"""Run the `sweep` command as `python -m sweep`."""

from sweep.cli import main

main()
