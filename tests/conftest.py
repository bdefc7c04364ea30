import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.studies import client  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything is installed, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data, which holds `reference/` and `data/`."""
    folder = os.environ.get("SWEEP_REFERENCE_DATA")
    if not folder or not (Path(folder) / "reference").is_dir():
        pytest.skip("SWEEP_REFERENCE_DATA does not name a folder of reference data")
    return Path(folder).resolve()
