"""Drive the system's Chromium with Playwright. Mark such tests `system`."""

import os
import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def chromium(*flags):
    """Start the Chromium on PATH, or the one that SWEEP_CHROMIUM names; skip without it."""
    program = shutil.which(os.environ.get("SWEEP_CHROMIUM", "chromium"))
    if not program:
        pytest.skip("chromium is not on PATH; .ci/setup/chromium.sh installs it")
    api = pytest.importorskip("playwright.sync_api")
    root = hasattr(os, "geteuid") and os.geteuid() == 0
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program,
            chromium_sandbox=not root,  # Chromium refuses to start its sandbox as root.
            args=["--disable-gpu", "--disable-quic", *flags],
        )
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def open_page(*flags, **options):
    """Give a page, and fail if a script on it throws. `options` go to `new_context`."""
    if not options.get("no_viewport"):
        options.setdefault("viewport", {"width": 1280, "height": 800})
    with chromium(*flags) as browser:
        context = browser.new_context(**options)
        context.set_default_timeout(60_000)
        errors = []
        context.on("weberror", lambda thrown: errors.append(str(thrown.error)))
        yield context.new_page()
        assert not errors


@pytest.fixture
def page():
    """A page in a new Chromium. Use it with `from tests.browser import page  # noqa: F401`."""
    with open_page() as opened:
        yield opened
