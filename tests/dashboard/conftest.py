import pytest

from rig.browser import chromium, open_dashboard
from rig.hub import Hub
from tfx_plugin.runs.store import Store


@pytest.fixture
def store():
    with Store() as opened:
        yield opened


@pytest.fixture(scope="module")
def browser(tools):
    with chromium(tools) as running:
        yield running


@pytest.fixture
def hub(tfx):
    return Hub(tfx)


@pytest.fixture
def page(browser, hub):
    with open_dashboard(browser, hub, viewport={"width": 1000, "height": 600}).context as context:
        (page,) = context.pages
        page.evaluate("window.neverReloaded = true")
        yield page
        assert page.evaluate("[window.neverReloaded, window.ran]") == [True, None]
