import pytest

from tests.report.browser import chromium_tab


@pytest.fixture(scope="session")
def tab(tmp_path_factory):
    """One browser for all tests."""
    with chromium_tab(tmp_path_factory.mktemp("chromium")) as opened:
        yield opened
