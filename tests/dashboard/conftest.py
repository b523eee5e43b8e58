"""One demo and one headless Chromium, which all the tests share."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from browser_tabs import Tabs
from demo_parties import DEADLINE_SECONDS, Demo, running_demo
from playwright.sync_api import Browser, expect, sync_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome")

expect.set_options(timeout=1000 * DEADLINE_SECONDS / 2)


@pytest.fixture(scope="session")
def binary() -> str:
    path = Path(os.environ.get("COFIT_BINARY", ""))
    if not path.is_file():
        pytest.fail("set COFIT_BINARY to a cofit binary, such as target/debug/cofit", pytrace=False)
    return str(path.resolve())


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        pytest.fail(f"these tests need one of {', '.join(BROWSERS)} on PATH", pytrace=False)
    with sync_playwright() as playwright:
        # Chromium then finds no host by name, so not even its own services leave this machine.
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=path, args=[*offline, "--disable-gpu"])


@pytest.fixture(scope="session")
def demo(binary: str, browser: Browser, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Demo]:
    """It asks for the browser so that a missing one is reported before any training."""
    with running_demo(binary, tmp_path_factory.mktemp("demo")) as running:
        yield running


@pytest.fixture
def tabs(browser: Browser) -> Iterator[Tabs]:
    opened = Tabs(browser)
    yield opened
    assert opened.close() == []
