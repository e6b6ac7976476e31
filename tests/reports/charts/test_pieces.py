import pytest

from gpueff.reports.charts.pieces import pieces


def marked(*args, **more):
    kinds = {(True, False): "[{}]", (False, True): "<{}>", (False, False): "{}"}
    return "".join(kinds[each[1:]].format(each.text) for each in pieces(*args, **more))


@pytest.mark.parametrize(
    ("text", "more", "expected"),
    [
        ("Add `gpueff record` to it.", {}, "Add [gpueff record] to it."),
        ("Side by side: gpueff compare 1 2", {}, "Side by side: [gpueff compare 1 2]"),
        ("Run `fix 'a`b'`. Or not.", {"command": "fix 'a`b'"}, "Run [fix 'a`b']. Or not."),
        ("Of https://a. See https://b", {"link": "https://b"}, "Of https://a. See <https://b>"),
        ("See javascript:go()", {"link": "javascript:go()"}, "See javascript:go()"),
    ],
)
def test_commands_are_code_and_only_an_admins_address_is_a_link(text, more, expected):
    assert marked(text, **more) == expected
