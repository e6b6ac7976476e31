from tests.test_reports.mail.conftest import relay, site  # noqa: F401
