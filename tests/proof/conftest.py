import pytest

from rig import shop


@pytest.fixture
def buggy(tfx, home):
    shop.create(home)


@pytest.fixture
def green(tfx, home):
    shop.create(home, shop.RIGHT)
