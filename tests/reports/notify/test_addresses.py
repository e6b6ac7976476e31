import contextlib
import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.base.errors import GpueffError
from gpueff.reports.notify.addresses import parse_address_map, read_address_map
from gpueff.reports.notify.message import bare_address

MAP = {"alice": "a.smith@example.org", "bob": "bob@example.net"}


@pytest.mark.parametrize(
    "text",
    [
        "alice,a.smith@example.org\nbob,bob@example.net",
        "# Ours\nalice   a.smith@example.org\n\n bob bob@example.net \n#eve eve@example.org",
        "alice: a.smith@example.org\nbob: bob@example.net\n",
        "alice\ta.smith@example.org\nbob bob@example.net\n",
        "\ufeffUsers, March\r\n\r\nUser;E-Mail;\r\nAlice;a.smith@example.org;\r\n;;\r\n"
        "BOB;bob@example.net;\r\ncarol;;\r\n",
        "a.smith@example.org\talice\nbob@example.net\tbob\nbob@example.net\tbob\n",
        'Name,Email address,Login,PI\n"Smith; A, B",a.smith@example.org,alice,pi@example.org\n'
        "Bob B,Bob <bob@example.net>,bob,pi@example.org\nC,,carol,pi@example.org\n",
        "Name;User name;Mail\nSmith, A;alice;a.smith@example.org\nB, Bob;bob;bob@example.net\n",
        'login,note,mail\nalice,"two\nlines",a.smith@example.org\nbob,,bob@example.net\n',
        "alice,mailto:a.smith@example.org\nbob,mailto:bob@example.net\n",
    ],
)
def test_a_map_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "map").write_bytes(text.encode())
    assert read_address_map(str(tmp_path / "map")) == MAP


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"alice,a@example.org\nAlice,b@example.org", "line 2 gives Alice a second address"),
        (b"alice,physics,a@example.org", "line 1 has over two columns"),
        (b"Alice Smith,a@example.org", "line 1: 'Alice Smith' is not a user name"),
        (b"alice,a@b@example.org", "is not one mail address"),
        (b"alice,a@example.org\nbob,bob.example.org", "line 2"),
        (b"name,user,email\nalice,a@example.org", "line 2 must hold a user name and an address"),
        (b"user,email\n", "no line holds"),
        ("alice,a@example.org".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_ambiguous_map_names_the_cause(tmp_path, content, cause):
    (tmp_path / "map").write_bytes(content)
    with pytest.raises(GpueffError, match=cause):
        read_address_map(str(tmp_path / "map"))


@given(st.lists(st.sampled_from([*'ab@.,;\t\n"<>:# -', "user", "email", "a@b.c"])).map("".join))
def test_any_map_gives_plain_addresses_or_an_error(text):
    with contextlib.suppress(ValueError, csv.Error):
        assert all(bare_address(each) == each for each in parse_address_map(text).values())


@pytest.mark.parametrize(
    "text", ["-oQ/tmp", "|cat", "/tmp/x", "a@b\nBcc: c@d", "a@b, c@d", "a b", ""]
)
def test_what_sendmail_could_misread_is_no_address(text):
    assert bare_address(text) is None


def test_the_map_comes_first_then_the_command_then_the_domain(site):
    command = site.program("lookup", '[ "$2" = carol ] || echo "$2@$1"')
    sources = {"address_file": site.file("map", "alice a@example.com")}
    site.configure(mail={**sources, "address_command": [command, "example.net"]})
    site.add(), site.add(user="bob"), site.add(user="carol")
    assert site.send_to() == ["a@example.com", "bob@example.net", "carol@example.org"]


def test_a_failed_command_postpones_that_mail_and_guesses_nothing(site):
    command = site.program("lookup", '[ "$1" = bob ] && echo bob@example.net')
    site.configure(mail={"address_command": [command]})
    site.add(), site.add(user="bob")
    assert site.send_to(code=1) == ["bob@example.net"]
    site.program("lookup", "echo alice@example.net")
    assert site.send_to() == ["alice@example.net"]


def test_without_a_domain_a_user_outside_the_map_waits_for_an_address(site):
    site.configure(mail={"domain": "", "address_file": site.file("map", "bob b@example.net")})
    site.add()
    assert site.send(code=1) == []
    assert "no address is known" in site.err
    site.configure(mail={"address_file": ""})
    assert site.send_to() == ["alice"]
