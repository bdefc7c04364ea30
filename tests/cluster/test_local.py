import os
import signal
import subprocess
import sys
import time
from urllib.request import urlopen

import psutil
import pytest
from distributed import Client

import cluster
from tests.cluster.servers import alive, running, until

UNGUARDED_SCRIPT = """
import pathlib, time, cluster
print("once", flush=True)
with cluster.connect(cluster.describe(workers=1), pathlib.Path("scratch")) as client:
    busy = client.submit(time.sleep, 600)
    print("up", flush=True)
    time.sleep(600)
"""


def test_workers_are_single_threaded_replaced_and_leave_no_trace(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    environment = dict(os.environ)

    def inspect():
        import threadpoolctl

        threads = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        return os.getpid(), threads, "colorsys" in sys.modules

    with cluster.connect(cluster.describe(workers=1), tmp_path, ["colorsys"]) as client:
        first, threads, preloaded = client.submit(inspect, pure=False).result()
        assert (threads, preloaded) == ({1}, True)
        with pytest.raises(OSError, match=r"closed|Timed out"):
            Client(client.scheduler.address.replace("tls", "tcp"), timeout=1)
        os.kill(first, signal.SIGINT)
        assert client.submit(os.getpid, pure=False).result() == first
        os.kill(first, signal.SIGKILL)
        second = psutil.Process(client.submit(os.getpid, pure=False).result())
        assert second.pid != first
    assert not alive(second)
    assert not list(tmp_path.iterdir())
    assert dict(os.environ) == environment
    assert capfd.readouterr() == ("", "")


def test_a_worker_that_cannot_start_shows_its_log(tmp_path):
    with (
        pytest.raises(cluster.ClusterError, match="No module named 'no_such_module'"),
        cluster.connect(cluster.describe(workers=1), tmp_path, ["no_such_module"]),
    ):
        pass


def test_an_unguarded_script_runs_once_and_its_workers_die_with_it(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    with running([sys.executable, "script.py"], cwd=tmp_path, stdout=subprocess.PIPE) as driver:
        assert [driver.stdout.readline() for _ in range(2)] == [b"once\n", b"up\n"]
        (worker,) = psutil.Process(driver.pid).children()
        driver.kill()
        until(lambda: not alive(worker))
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.system
def test_an_adaptive_cluster_grows_and_shrinks_without_losing_results(tmp_path):
    file = tmp_path / "c.toml"
    file.write_text('kind = "local"\nworkers = { min = 1, max = 2 }\nidle = "1 s"')
    release = tmp_path / "release"

    def hold(_):
        while not release.exists():
            time.sleep(0.05)
        return os.getpid()

    with cluster.connect(cluster.describe(file=file), tmp_path) as client:
        assert len(client.nthreads()) == 1
        futures = client.map(hold, range(6))
        until(lambda: sum(map(bool, client.processing().values())) == 2)
        release.touch()
        pids = client.gather(futures)
        until(lambda: len(client.nthreads()) == 1)
        assert client.gather(futures) == pids
        assert len(set(pids)) == 2


@pytest.mark.system
def test_the_dashboard_loads_at_its_first_visit(tmp_path):
    with cluster.connect(cluster.describe(workers=1), tmp_path) as client:
        for _ in range(2):
            with urlopen(client.dashboard_link) as page:
                assert b"Bokeh.embed" in page.read()
