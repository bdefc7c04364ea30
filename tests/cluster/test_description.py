import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster import ClusterError, describe
from cluster.units import duration, parse_bytes, parse_seconds

EXAMPLES = sorted((Path(__file__).parents[2] / "configs" / "clusters").glob("*.toml"))
SLURM = 'kind = "slurm"\nmemory = "4 GB"\n'


def read(folder, text):
    (folder / "c.toml").write_bytes(text.encode())
    return describe(file=folder / "c.toml")


def test_there_is_an_example_of_every_kind():
    kinds = {describe(file=file).kind for file in EXAMPLES}
    assert kinds == {"local", "scheduler", "slurm", "pbs", "sge", "lsf", "htcondor"}


def test_capacity_is_that_of_the_full_size(tmp_path):
    queue = read(tmp_path, SLURM + "cores = 8\njobs = { min = 1, max = 3 }")
    assert queue.capacity() == (24, 500_000_000)
    assert describe(workers=3).capacity().threads == 3
    assert describe(scheduler="127.0.0.1:8786").capacity() == (None, None)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_describing_imports_no_dask_and_the_default_follows_affinity():
    script = (
        "import os, sys; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "import cluster; local = cluster.describe();"
        "print('dask' in sys.modules, local.capacity().threads)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False 1\n"


def test_a_file_from_windows_reads_like_a_clean_one(tmp_path):
    typed = '\ufeff\r\nkind = "SLURM"\r\n\r\nmemory = "4gb"\r\n'
    assert read(tmp_path, typed) == read(tmp_path, SLURM)


def test_paths_are_relative_to_the_file(tmp_path):
    assert read(tmp_path, SLURM + 'shared_directory = "x"').shared_directory == tmp_path / "x"
    scheduler = read(tmp_path, 'kind = "scheduler"\naddress = "s.json"')
    assert scheduler.address == str(tmp_path / "s.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "kind: missing"),
        ("kind = slurm", "not valid TOML"),
        ('kind = "slrum"', "did you mean 'slurm'"),
        ('kind = "slurm"', "memory: missing"),
        (SLURM + 'wall_time = "1 h"', "unknown key 'wall_time'; did you mean 'walltime'"),
        (SLURM + 'partition = "a"', "unknown key 'partition'; did you mean 'queue'"),
        (SLURM + 'walltime = "30:00"', "walltime: .* hours and minutes to LSF"),
        (SLURM + "walltime = 30", "walltime: 30 is not a length of time"),
        (SLURM + 'walltime = "5 s"', "walltime: must be at least 1 min"),
        (SLURM + "jobs = 0", "jobs: must be a number from 1"),
        (SLURM + "jobs = true", "jobs: must be a number from 1"),
        (SLURM + "jobs = { min = 3, max = 2 }", r"jobs: min \(3\) is above max"),
        (SLURM + "jobs = { maximum = 2 }", "jobs: unknown key 'maximum'; did you mean 'max'"),
        (SLURM + "cores = 64", "memory: it is shared by the job's 64"),
        (SLURM + 'queue = "a; b"', "queue: must be one word"),
        (SLURM + 'directives = ["a\\nb"]', "directives.0: must be one line"),
        (SLURM + 'disk = "1 GB"', "disk: slurm has no such setting"),
        (SLURM + 'shared_directory = "a b"', "shared_directory: .* without spaces"),
        ('kind = "slurm"\nmemory = 4', "memory: 4 is not an amount of memory"),
        ('kind = "sge"\nmemory = "4 GB"\ncores = 2', "-pe smp 2"),
        ('kind = "local"\nworkers = 5000', "workers: must be at most 1024"),
        ('kind = "scheduler"\naddress = "a:1"\ntls_cert = "c"', "needs both"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_key(tmp_path, text, message):
    with pytest.raises(ClusterError, match=f"c.toml.*{message}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "--workers is 0"),
        ({"workers": 2, "scheduler": "a:1"}, "--workers and --scheduler each choose"),
        ({"scheduler": "http://127.0.0.1:8787/status"}, "not its dashboard's"),
        ({"scheduler": "head-node"}, "tcp://host:8786"),
        ({"file": Path("no-such.toml")}, "cannot read the cluster file no-such.toml"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ClusterError, match=message):
        describe(**options)


def test_units():
    assert [parse_bytes(text) for text in ("1.5 GB", "2GiB", "2G")] == [15 * 10**8, 2**31, 2**31]
    assert [parse_seconds(text) for text in ("2 hours", "90s", "1-00:00:01")] == [7200, 90, 86401]
    with pytest.raises(ValueError, match="not a length of time"):
        parse_seconds("500 ms")
    assert [duration(s) for s in (0, 61, 3600, 90061)] == ["0 s", "1 min 1 s", "1 h", "1 d 1 h"]


@given(st.integers(1, 10**6))
def test_a_clock_time_reads_back(seconds):
    assert parse_seconds(f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}") == seconds
