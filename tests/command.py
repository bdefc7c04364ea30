"""Run the `sweep` command as a user does."""

import json
import subprocess
import sys

SWEEP = [sys.executable, "-m", "sweep"]


def sweep(*args, status=0, **options):
    """Run the command, and check its exit status and that it printed no traceback."""
    done = subprocess.run(
        [*SWEEP, *map(str, args)], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def query(folder, sql):
    return json.loads(sweep("query", folder, sql, "--format", "json").stdout)
