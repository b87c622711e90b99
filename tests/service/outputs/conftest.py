from contextlib import ExitStack

import pytest

from tests.service.outputs.receivers import listening
from tests.service.store.conftest import make_store, server, url  # noqa: F401


@pytest.fixture
def make_hook():
    with ExitStack() as hooks:
        yield lambda: hooks.enter_context(listening())


@pytest.fixture
def hook(make_hook):
    return make_hook()
