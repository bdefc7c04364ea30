"""Real servers for the tests, all on loopback: SLURM, S3 and a Dask scheduler with workers."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

BUILD = Path(__file__).parents[2] / "build"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SECRET = "dummy-secret-that-must-stay-out-of-sight"


def until(condition, seconds=90):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listeners(processes):
    """Return the (address, port) of every socket on which these processes accept data."""
    return [
        tuple(connection.laddr)
        for process in processes
        for connection in process.net_connections("inet")
        if connection.status == psutil.CONN_LISTEN or connection.type == socket.SOCK_DGRAM
    ]


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def running(command, **options):
    """Start a program, and kill it and its children at the end."""
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                children = psutil.Process(process.pid).children(recursive=True)
                process.kill()
                for child in filter(alive, children):
                    child.kill()


class DaskServer:
    """`dask scheduler`, with the workers that `add_worker` starts."""

    def __init__(self, stack, folder, *arguments):
        self._stack, self._folder, self.file = stack, folder, folder / "scheduler.json"
        self.process = self._start("scheduler", "--port", 0, *arguments)
        until(lambda: self.file.exists() and self.file.read_text().rstrip().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]

    def add_worker(self, *arguments, prefix=(), **environment):
        arguments = ("--nthreads", 1, "--no-nanny", *arguments)
        return self._start("worker", *arguments, prefix=prefix, **environment)

    def _start(self, role, *arguments, prefix=(), **environment):
        command = [*prefix, sys.executable, "-P", "-m", f"distributed.cli.dask_{role}", *LOOPBACK]
        command += ["--scheduler-file", self.file, *arguments]
        environment = {"DASK_TEMPORARY_DIRECTORY": self._folder, **environment}
        environment = os.environ | {name: str(value) for name, value in environment.items()}
        log = self._stack.enter_context((self._folder / "dask.log").open("a"))
        return self._stack.enter_context(running(command, env=environment, stderr=log))


@pytest.fixture
def dask_server(tmp_path_factory):
    """Call it, with any arguments of `dask scheduler`, to start a scheduler with no worker."""
    with ExitStack() as stack:
        yield lambda *arguments: DaskServer(stack, tmp_path_factory.mktemp("dask"), *arguments)


class Slurm:
    """The tests' own SLURM."""

    def __init__(self, folder):
        self._folder = folder

    def file(self, **keys):
        """Write a cluster file. Values are JSON, which for these types is TOML too."""
        keys = {"kind": "slurm", "memory": "2 GB", "host": "127.0.0.1", "wait": "2 min"} | keys
        keys.setdefault("shared_directory", str(self._folder / "shared"))
        file = self._folder / "slurm.toml"
        file.write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items() if v))
        return file

    def jobs(self, states="PENDING,RUNNING,COMPLETING"):
        return self.run("squeue", "--noheader", "--format", "%i", "--states", states).split()

    def run(self, *command):
        command = list(map(str, command))
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """The queue that .ci/setup/slurm.sh started, never a site's own."""
    configuration = BUILD / "slurm" / "slurm.conf"
    if not configuration.exists():
        pytest.skip("SLURM is not running; start it with .ci/setup/slurm.sh")
    monkeypatch.setenv("SLURM_CONF", str(configuration))
    queue = Slurm(tmp_path)
    yield queue
    if jobs := queue.jobs():
        queue.run("scancel", *jobs)
        until(lambda: not queue.jobs())


@pytest.fixture(scope="session")
def s3_endpoint():
    program = BUILD / "s3" / "bin" / "moto_server"
    if not program.exists():
        pytest.skip("there is no S3 server; install it with .ci/setup/s3.sh")
    port = free_port()
    command = [program, "--host", "127.0.0.1", "--port", port]
    environment = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"}
    with running(command, env=environment, stderr=subprocess.DEVNULL) as server:
        until(lambda: listeners([psutil.Process(server.pid)]))
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    """An S3 file system. The environment holds its address and dummy keys, and no real ones."""
    s3fs = pytest.importorskip("s3fs")
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    environment = {
        "AWS_ENDPOINT_URL": s3_endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
