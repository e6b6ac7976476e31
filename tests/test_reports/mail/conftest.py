import pytest

from tests.test_reports.mail.mail_site import MailSite
from tests.test_reports.mail.relay import Relay


@pytest.fixture
def relay():
    with Relay() as relay:
        yield relay


@pytest.fixture
def site(tmp_path, relay, capsys, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return MailSite(tmp_path, relay, capsys)
