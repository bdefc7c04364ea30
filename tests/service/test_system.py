"""The service as its users meet it: the command, a crowd, a crash, a browser and a fuzzer."""

import datetime
import ipaddress
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pandas as pd
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from playwright.sync_api import expect

import sweep
from sweep.service import Client, ServiceError
from tests import command as commands
from tests.browser import page  # noqa: F401
from tests.studies import TOML, study
from tests.views.folders import MARKUP, command

pytestmark = pytest.mark.system
expect.set_options(timeout=60_000)
NOISE = "acquisition.noise_level"


def test_twenty_clients_at_once_lose_nothing(serve, tmp_path, client):
    service = serve().start()

    def own(number):
        return Client(service.link, service.token).run(study(grid={NOISE: [number, 100 + number]}))

    with ThreadPoolExecutor(20) as pool:
        tables = pd.concat(pool.map(own, range(20)), ignore_index=True)
    levels = [level for number in range(20) for level in (number, 100 + number)]
    expected = sweep.run(study(grid={NOISE: levels}), tmp_path / "plain", client=client)
    pd.testing.assert_frame_equal(tables, expected, check_exact=False, rtol=1e-6)
    assert [one["state"] for one in service.client.studies()] == ["done"] * 20


def test_killed_in_mid_study_it_finishes_with_the_same_table(tmp_path, client):
    long = study(grid={NOISE: {"from": 1, "to": 99, "steps": 3000}})
    options = ("serve", "--root", tmp_path, "--workers", 1)
    with command(*options, "--port", 0, token="secret") as first:
        link = first.stdout.readline()
        service = Client(link, "secret")
        id, waiting = service.submit(long), service.submit(study())
        while not service.status(id)["progress"]["computed"]:
            time.sleep(0.02)
        first.kill()
    saved = len(sweep.results(tmp_path / "served" / id))
    assert 0 < saved < 3000
    with command(*options, "--port", urlsplit(link).port, token="secret"):
        counts = service.wait(id)["progress"]
        assert (counts["reused"], counts["computed"]) == (saved, 3000 - saved)
        assert service.wait(waiting)["state"] == "done"
        rows = service.results(id)
    expected = sweep.run(long, tmp_path / "plain", client=client)
    pd.testing.assert_frame_equal(rows, expected, check_exact=False, rtol=1e-6)


def certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    here = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = datetime.timedelta(days=1)
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    path.write_bytes(
        made.add_extension(here, False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return path


def test_the_commands_over_tls(tmp_path):
    pem = certificate(tmp_path / "own.pem")
    (tmp_path / "a.toml").write_text(TOML)
    (tmp_path / "more.toml").write_text(f"[grid]\n{NOISE} = [50]")
    (tmp_path / "bad.toml").write_text(TOML + "[display]\ncontrst = 2")
    options = ("--root", tmp_path, "--port", 0, "--workers", 1, "--certfile", pem)
    with command("serve", *options) as server:
        link = server.stdout.readline().strip()
        assert link.startswith("https://127.0.0.1:")
        with pytest.raises(ServiceError, match="certificate"):
            Client(link).studies()

        def submit(*args, status=0):
            to = ("--url", link, "--cafile", pem)
            return commands.sweep("submit", *args, *to, status=status, cwd=tmp_path)

        id, last = submit("a.toml", "--wait").stdout.splitlines()
        assert last == "1 computed, 0 reused, 0 failed"
        submit("more.toml", "--extend", id, "--out", "rows.csv")
        assert list(pd.read_csv(tmp_path / "rows.csv").acquisition_noise_level) == [0, 50]
        assert "bad.toml: display.contrst: unknown key" in submit("bad.toml", status=2).stderr
    assert server.returncode == 0


def test_the_browser_lists_studies_and_opens_their_dashboards(serve, page):  # noqa: F811
    service, name = serve(), MARKUP.replace("/", "")
    service.client.submit(study(grid={NOISE: [0, 50]}), name)
    service.client.submit(study(), "unwanted")
    page.goto(service.link.partition("?")[0])
    page.get_by_label("Token").fill(service.token)
    page.get_by_role("button", name="Open").click()
    page.get_by_role("row", name="unwanted").get_by_role("button", name="Cancel").click()
    expect(page.locator("#studies .state")).to_have_text(["cancelled", "queued"])
    page.get_by_role("link", name=name).click()
    expect(page.locator("#state")).to_have_text("queued")
    service.start()
    expect(page.locator("#state")).to_have_text("done")
    expect(page.locator("#name")).to_have_text(name)
    expect(page.locator("#plot > div:not(.arriving)")).to_be_visible()
    page.get_by_role("link", name="Studies").click()
    expect(page.locator("#studies .state")).to_have_text(["cancelled", "done"])
    assert page.evaluate("window.ran") is None


def test_schemathesis_finds_no_server_error(serve, tmp_path):
    service = serve(rows=20, generated_gb=0.01).start()
    id = service.client.wait(service.client.submit(study()))["id"]
    base = str(service.web.base_url).rstrip("/")
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    # Random ids meet only 404, so the real one is given.
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.id" = "{id}"')
    done = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{base}/openapi.json"),
            *("--header", f"Authorization: Bearer {service.token}", "--checks", checks),
            *("--max-examples", "12", "--seed", "1", "--phases", "examples,coverage,fuzzing"),
            *("--suppress-health-check", "all", "--request-timeout", "120"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    paths = service.web.get("/openapi.json").json()["paths"]
    assert f"Tested: {sum(map(len, paths.values()))}" in done.stdout
