"""Stores on a real S3 server."""

import json
import socket
import uuid

import numpy as np
import pandas as pd
import pytest
import zarr

from tests.cluster.servers import SECRET
from tests.command import sweep as command
from tests.faults.runs import assert_same_table, drive, write_study

pytestmark = pytest.mark.system


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


def assert_no_secret(done):
    assert SECRET not in done.stdout + done.stderr
    for file in filter(lambda path: path.is_file(), done.out.rglob("*")):
        text = pd.read_parquet(file).to_csv() if file.suffix == ".parquet" else ""
        assert SECRET.encode() not in file.read_bytes() + text.encode()


def test_an_imported_store_gives_the_local_table(s3, bucket, store, out, clean, tmp_path):
    np.save(tmp_path / "cases.npy", zarr.open_group(store, mode="r")["absent"][:])
    url = f"{bucket}/images.zarr"
    importing = ("import", url, "--absent", "cases.npy", "--axes", "case,row,col", "--pixel-mm", 1)
    command(*importing, cwd=tmp_path)
    assert "add --overwrite" in command(*importing, cwd=tmp_path, status=2).stderr
    s3.pipe_file(f"{url}/absent/c/9/0/0", b"left from a larger store")
    command(*importing, "--overwrite", cwd=tmp_path)
    assert not s3.exists(f"{url}/absent/c/9/0/0")

    done = drive(write_study(tmp_path, url), out, "--workers", 1)
    assert_same_table(out, clean)
    assert_no_secret(done)


def test_an_import_never_replaces_what_is_no_store(s3, bucket, tmp_path):
    s3.pipe_file(f"{bucket}/scans/absent/1.dcm", b"precious")
    np.save(tmp_path / "cases.npy", np.arange(64.0).reshape(4, 4, 4))
    options = ("--absent", "cases.npy", "--axes", "case,row,col", "--overwrite")
    done = command("import", f"{bucket}/scans", *options, cwd=tmp_path, status=2)
    assert "is not a store" in done.stderr
    assert s3.cat_file(f"{bucket}/scans/absent/1.dcm") == b"precious"


def test_generated_images_go_to_a_cache_in_a_bucket(s3, bucket, out, tmp_path):
    study = write_study(tmp_path)
    done = drive(study, out, "--workers", 1, "--cache", f"{bucket}/cache")
    assert len(s3.ls(f"{bucket}/cache")) == 3
    assert not (out / "cache").exists()
    assert_no_secret(done)
    assert_same_table(out, drive(study, tmp_path / "local", "--workers", 1).out)


def test_the_driver_lends_workers_no_credentials(s3, bucket, store, out, dask_server, tmp_path):
    s3.put(f"{store}/", f"{bucket}/images.zarr", recursive=True)
    server = dask_server()
    server.add_worker(AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    study = write_study(tmp_path, f"{bucket}/images.zarr")
    message = drive(study, out, "--scheduler", server.address, status=2).stderr
    assert "a worker on" in message
    assert "there are no S3 credentials" in message


def test_each_failure_of_storage_names_its_cause(s3, bucket, store, out, tmp_path):
    def refusal(url, *options, **environment):
        return drive(write_study(tmp_path, url), out, *options, status=2, **environment).stderr

    assert "there is no bucket 'nowhere'" in refusal("s3://nowhere/images.zarr")
    assert "there is no bucket 'nowhere'" in refusal(None, "--cache", "s3://nowhere/cache")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "server does not answer" in refusal(f"{bucket}/x", AWS_ENDPOINT_URL=endpoint)

    s3.put(f"{store}/", f"{bucket}/images.zarr", recursive=True)
    name = bucket.removeprefix("s3://")
    deny = {"Effect": "Deny", "Principal": "*", "Action": "s3:*"}
    policy = {"Version": "2012-10-17", "Statement": [deny | {"Resource": f"arn:aws:s3:::{name}/*"}]}
    s3.call_s3("put_bucket_policy", Bucket=name, Policy=json.dumps(policy))
    assert "access is denied" in refusal(f"{bucket}/images.zarr")
