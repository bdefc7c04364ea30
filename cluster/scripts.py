"""The script of one worker job. dask-jobqueue writes each queue's directives."""

import math
import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

from cluster import tuning
from cluster.description import Queue
from cluster.errors import ClusterError

JOB_NAME = "observer-sweep"
CONNECT_S = 60
"""A job that finds no scheduler for this long ends, as those of a killed driver must."""


def job_script(
    queue: Queue, address: str, name: str, folder: Path, preload: Sequence[str] = ()
) -> str:
    """Return the script of a job whose workers join `address`, and which logs into `folder`."""
    try:
        # Its import would turn Ctrl-C into a silent exit with status 0, and fail in a thread.
        with mock.patch("signal.signal") if "dask_jobqueue" not in sys.modules else nullcontext():
            from dask_jobqueue import htcondor, lsf, pbs, sge, slurm
    except ImportError:
        raise ClusterError(
            "a batch queue needs dask-jobqueue; run `pip install '.[queue]'` in your clone of "
            "observer-sweep"
        ) from None
    job_class = {
        "slurm": slurm.SLURMJob,
        "pbs": pbs.PBSJob,
        "sge": sge.SGEJob,
        "lsf": lsf.LSFJob,
        "htcondor": htcondor.HTCondorJob,
    }[queue.kind]
    job = job_class(
        address,
        name=name,
        job_name=JOB_NAME,
        cores=queue.cores,
        processes=queue.cores,
        memory=queue.memory,
        python=queue.python or shlex.quote(sys.executable),
        death_timeout=CONNECT_S,
        interface=queue.interface,
        # In double quotes, so that the node expands a variable such as $TMPDIR.
        local_directory=queue.local_directory and f'"{queue.local_directory}"',
        log_directory=str(folder),
        job_script_prologue=[*queue.prologue, *_exports()],
        worker_extra_args=_worker_arguments(queue, folder, preload),
        **_dialect(queue),
    )
    return job.job_script()


def sample_script(queue: Queue, preload: Sequence[str] = ()) -> str:
    """Return a job's script with placeholders for what each run chooses anew."""
    # dask-jobqueue creates the folder that it is given.
    with tempfile.TemporaryDirectory() as folder:
        script = job_script(queue, "SCHEDULER", "NAME", Path(folder), preload)
    return script.replace(folder, str(queue.shared_directory / "RUN"))


def _exports() -> list[str]:
    dask = {
        "DASK_" + key.upper().replace(".", "__").replace("-", "_"): value
        for key, value in tuning.WORKER.items()
    }
    variables = {**tuning.ENVIRONMENT, "PYTHONSAFEPATH": 1, **dask}
    return [f"export {name}={value}" for name, value in variables.items()]


def _worker_arguments(queue: Queue, folder: Path, preload: Sequence[str]) -> list[str]:
    # Workers leave shortly before the wall time, not all at once, and hand their results on.
    margin = round(min(300, max(15, queue.walltime / 20)))
    arguments = ["--lifetime", f"{queue.walltime - margin:.0f}s"]
    arguments += ["--lifetime-stagger", f"{margin // 3}s"]
    arguments += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    if queue.tls:
        key = str(folder / tuning.KEY_FILE)
        arguments += ["--tls-ca-file", key, "--tls-cert", key]
    for module in preload:
        arguments += ["--preload", module]
    return arguments


def _dialect(queue: Queue) -> dict[str, Any]:
    if queue.kind == "htcondor":
        pairs = (line.split("=", 1) for line in queue.directives)
        directives = {name.strip(): value.strip() for name, value in pairs}
        return {"disk": queue.disk, "job_extra_directives": directives}
    minutes, seconds = divmod(math.ceil(queue.walltime), 60)
    options: dict[str, Any] = {
        "queue": queue.queue,
        "project" if queue.kind in ("sge", "lsf") else "account": queue.account,
        "walltime": f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}",
        "job_extra_directives": queue.directives,
    }
    if queue.kind == "slurm":
        # dask-jobqueue would round up to whole GiB, which may be more than a node has.
        options["job_mem"] = f"{math.ceil(queue.memory / 2**20)}M"
    if queue.kind in ("pbs", "sge"):
        options["resource_spec"] = queue.resources
    if queue.kind == "sge":
        options["job_extra_directives"] = ["-S /bin/bash", *queue.directives]
    if queue.kind == "lsf":
        options["walltime"] = "{:02}:{:02}".format(*divmod(math.ceil(queue.walltime / 60), 60))
    return options
