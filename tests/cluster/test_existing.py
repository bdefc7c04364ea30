import socket

import pytest
from distributed import Security

import cluster

pytestmark = pytest.mark.system


def test_a_scheduler_is_joined_by_address_or_file_and_left_running(dask_server, tmp_path):
    server = dask_server()
    server.add_worker()
    for name in (server.address, server.address.removeprefix("tcp://"), str(server.file)):
        with cluster.connect(cluster.describe(scheduler=name), tmp_path) as client:
            assert client.submit(abs, -3, pure=False).result() == 3


def test_tls_credentials_come_from_the_cluster_file(dask_server, tmp_path):
    for name in ("right", "wrong"):
        keys = Security.temporary().get_tls_config_for_role("client")
        (tmp_path / f"{name}.pem").write_text(keys["cert"] + keys["key"])
    server = dask_server(*(f"--tls-{part}={tmp_path}/right.pem" for part in ("ca-file", "cert")))

    def connect(name):
        lines = ['kind = "scheduler"', f'address = "{server.address}"']
        lines += [f'tls_{part} = "{name}.pem"' for part in ("ca_file", "cert") if name]
        (tmp_path / "c.toml").write_text("\n".join(lines))
        with cluster.connect(cluster.describe(file=tmp_path / "c.toml"), tmp_path) as client:
            return client.scheduler.address

    assert connect("right") == server.address
    with pytest.raises(cluster.ClusterError, match="needs TLS credentials"):
        connect("")
    with pytest.raises(cluster.ClusterError, match="certificate"):
        connect("wrong")


def test_an_unreachable_scheduler_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with (
            pytest.raises(cluster.ClusterError, match=f"cannot reach a scheduler at {address}"),
            cluster.connect(cluster.describe(scheduler=address), tmp_path),
        ):
            pass


@pytest.mark.parametrize(("text", "message"), [(None, "cannot read"), ("a = 1", "is not a sch")])
def test_a_bad_scheduler_file_is_named(tmp_path, text, message):
    file = tmp_path / "scheduler.json"
    if text:
        file.write_text(text)
    with (
        pytest.raises(cluster.ClusterError, match=message),
        cluster.connect(cluster.describe(scheduler=str(file)), tmp_path),
    ):
        pass
