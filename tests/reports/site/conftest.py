import pytest

from tests.reports.site.stored_site import StoredSite


@pytest.fixture
def site(tmp_path):
    return StoredSite(tmp_path)
