"""SMTP and sendmail, and what becomes of a mail that does not go."""

import socket
import ssl

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from gpueff.reports.notify.transport import RelayError, Smtp
from tests.reports.notify.mail_site import DAY
from tests.reports.notify.relay import Relay

ALICE, BOB, CAROL = (f"{name}@example.org" for name in ("alice", "bob", "carol"))
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


@pytest.fixture
def three_users(site):
    site.add(hours=9), site.add(user="bob", hours=8), site.add(user="carol", hours=7)


@pytest.mark.usefixtures("three_users")
def test_5xx_is_given_up_4xx_is_tried_again_and_others_get_their_mail(site, relay):
    relay.rcpt_replies = {ALICE: "550 No such user", BOB: "451 Greylisted"}
    assert site.send_to(code=1) == [CAROL]
    assert "550 No such user" in site.err
    assert "451 Greylisted" in site.err
    relay.rcpt_replies = {}
    assert site.send_to() == [BOB]
    site.age_mail(8 * DAY)
    assert site.send() == []
    assert relay.attempts.count(ALICE) == 1


@pytest.mark.usefixtures("three_users")
def test_a_refusal_after_the_content_counts_the_same(site, relay):
    relay.on_data = lambda mail: {ALICE: "554 Spam", BOB: "452 Full"}.get(mail.recipients[0])
    assert site.send_to(code=1) == [CAROL]
    relay.on_data = lambda _: None
    assert site.send_to() == [BOB]


@pytest.mark.usefixtures("three_users")
def test_a_deferred_mail_takes_no_room_under_the_cap_and_sends_no_copy(site, relay):
    admins = {"admins": ["admin@example.org"], "copy_admins": True}
    site.configure(notify={"max_mails_per_pass": 1}, mail=admins)
    relay.rcpt_replies = {ALICE: "421 Closing"}
    assert site.send_to(code=1) == [BOB, "admin@example.org"]


@pytest.mark.parametrize("fault", ["down", "sender", "login", "silent"])
def test_a_fault_of_the_relay_is_one_line_and_loses_nothing(site, relay, fault):
    site.add()
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        if fault == "silent":
            other.listen()
        if fault in ("down", "silent"):
            site.configure(mail={"smtp_port": other.getsockname()[1], "timeout_s": 1})
        relay.sender_reply = "553 Not your address" if fault == "sender" else None
        relay.rcpt_replies = {ALICE: "530 Log in first"}
        assert site.send(code=1) == []
    assert site.err.startswith("gpueff: the mail relay 127.0.0.1:")
    assert site.err.count("\n") == 1
    relay.sender_reply, relay.rcpt_replies = None, {}
    site.configure(mail={"smtp_port": relay.port, "timeout_s": 30})
    assert site.send_to() == [ALICE]


def secure_relay(site, mode, name="127.0.0.1", **options):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    authority.cert_pem.write_to_path(site.root / "ca.pem")
    if mode == "tls":
        options |= {"ssl_context": context, "auth_require_tls": False}
    else:
        options |= {"tls_context": context, "require_starttls": True}
    site.relay = Relay(**options)
    trust = {"smtp_ca_file": site.root / "ca.pem"}
    site.configure(mail={"smtp_tls": mode, "smtp_port": site.relay.port, **trust})
    site.add()
    return site.relay


@pytest.mark.parametrize("mode", ["starttls", "tls"])
def test_tls_needs_a_certificate_that_is_trusted(site, mode):
    with secure_relay(site, mode):
        site.configure(mail={"smtp_ca_file": ""})
        assert site.send(code=1) == []
        assert "certificate is not trusted" in site.err
        site.configure(mail={"smtp_ca_file": site.root / "ca.pem"})
        assert site.send_to() == [ALICE]


@pytest.mark.parametrize("mode", ["starttls", "tls"])
def test_tls_needs_a_certificate_for_that_host(site, mode):
    with secure_relay(site, mode, "other.example.org"):
        assert site.send(code=1) == []
        assert "mismatch" in site.err
        with pytest.raises(RelayError, match="mismatch"):
            Smtp(site.settings.mail).greet()


@pytest.mark.parametrize("mode", ["auto", "starttls", "tls"])
@pytest.mark.filterwarnings("ignore:Requiring AUTH while not requiring TLS")
def test_a_login_takes_its_password_from_a_file(site, mode):
    def check(server, session, envelope, mechanism, data):
        right = (data.login, data.password) == (b"gpueff", b"open sesame")
        return AuthResult(success=right, handled=False)

    with secure_relay(site, mode, authenticator=check, auth_required=True):
        password = site.file("password", "wrong word\n")
        site.configure(mail={"smtp_user": "gpueff", "smtp_password_file": password})
        assert site.send(code=1) == []
        assert "535" in site.err
        assert "wrong word" not in site.err
        password.write_bytes(b"\xef\xbb\xbfopen sesame\r\n")
        assert site.send_to() == [ALICE]


@pytest.mark.parametrize("setting", [{"smtp_tls": "starttls"}, {"smtp_user": "gpueff"}])
def test_nothing_goes_in_the_clear_when_the_relay_offers_no_tls(site, setting):
    site.configure(mail={**setting, "smtp_password_file": site.file("password", "secret")})
    site.add()
    assert site.send(code=1) == []
    assert "STARTTLS" in site.err


@pytest.mark.usefixtures("three_users")
def test_sendmail_gets_the_envelope_and_its_exit_code_decides(site):
    site.configure(mail={"smtp_host": "", "sender": "GPU Team <gpueff@example.org>"})
    record = 'echo "$@" >> calls; cat > "$5"\n'
    site.program("sendmail", record + "case $5 in alice*) exit 67;; bob*) exit 75;; esac")
    site.send(code=1)
    site.program("sendmail", record)
    site.send()
    calls = (site.root / "calls").read_text().splitlines()
    assert calls == [f"-i -f gpueff@example.org -- {to}" for to in (ALICE, BOB, CAROL, BOB)]
    assert (
        (site.root / BOB).read_text().startswith(f"From: GPU Team <gpueff@example.org>\nTo: {BOB}")
    )


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"smtp_host": ""}, "set [mail] sendmail or smtp_host"),
        ({"sender": "a@example.org\nBcc: b@example.org"}, "[mail] sender"),
        ({"reply_to": "the help desk"}, "[mail] reply_to"),
        ({"admins": ["a@example.org, b@example.org"]}, "[mail] admins"),
        ({"smtp_user": "gpueff"}, "smtp_password_file"),
        ({"smtp_tls": "tls", "smtp_ca_file": "/nonexistent"}, "smtp_ca_file"),
        ({"smtp_port": 70000}, "smtp_port"),
        ({"templates_dir": "/nonexistent"}, "templates_dir"),
        ({"address_file": "/nonexistent"}, "address file"),
        ({"address_command": ["/nonexistent"]}, "address_command"),
    ],
)
def test_a_wrong_setting_is_named_in_one_line(site, setting, cause):
    site.add()
    site.configure(mail=setting)
    assert site.send(code=1) == []
    assert cause in site.err
    assert site.err.count("\n") == 1
