import pytest

from tests.reports.notify.mail_site import MailSite
from tests.reports.notify.relay import Relay


@pytest.fixture
def relay():
    with Relay() as relay:
        yield relay


@pytest.fixture
def site(tmp_path, relay, capsys, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return MailSite(tmp_path, relay, capsys)
