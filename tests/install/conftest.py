import pytest

from tools import distributions


@pytest.fixture(scope="session")
def sdist(tmp_path_factory):
    return distributions.sdist(tmp_path_factory.mktemp("sdist"))


@pytest.fixture
def home(tmp_path):
    """Everything is installed and run under a path with spaces."""
    (tmp_path / "my projects").mkdir()
    return tmp_path / "my projects"
