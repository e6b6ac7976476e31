"""Who gets past the secret link, and who does not."""

import pytest
from werkzeug import Request, Response
from werkzeug.test import Client

from gpueff.reports.web.gate import gated

SECRET = "0123456789abcdef"
BROWSER = {"Accept": "text/html,*/*"}


@Request.application
def private(request):
    return Response(f"private {request.full_path}")


@pytest.fixture
def client():
    return Client(gated(private, SECRET))


def test_a_browser_swaps_the_secret_for_a_cookie_on_any_path(client):
    first = client.get(f"/job/7+1?cluster=a%26b&token={SECRET}", headers=BROWSER)
    assert (first.status_code, first.location) == (303, "http://localhost/job/7+1?cluster=a%26b")
    assert {"HttpOnly", "SameSite=Lax"} <= set(first.headers["Set-Cookie"].split("; "))
    assert first.headers["Referrer-Policy"] == "no-referrer"
    assert SECRET not in first.text + str(first.headers)
    assert client.get(first.location).text == "private /job/7+1?cluster=a%26b"


def test_a_client_without_cookies_gets_the_page_and_the_app_never_sees_the_secret(client):
    assert client.get(f"/?token={SECRET}&page=2").text == "private /?page=2"


@pytest.mark.parametrize("guess", ["", SECRET[:-1], f"{SECRET}0", SECRET.upper(), "%FF%00", "é"])
@pytest.mark.parametrize("method", ["GET", "HEAD", "POST", "OPTIONS"])
def test_a_wrong_secret_opens_nothing(method, guess):
    client = Client(gated(private, SECRET), use_cookies=False)
    cookie = {"Cookie": f"gpueff-80={guess}"}
    answer = client.open(f"/?token={guess}", method=method, headers=cookie)
    assert answer.status_code == 403
    assert "Set-Cookie" not in answer.headers


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("127.0.0.1:9999", "localhost:1", "LOCALHOST")),
        *((host, 403) for host in ("", "example.org", "localhost.example.org", "127.0.0.1.test")),
        ("localhost:80@example.org", 403),
    ],
)
def test_only_its_own_host_name_is_answered(host, status):
    client = Client(gated(private, SECRET), use_cookies=False)
    answer = client.get(f"/?token={SECRET}", environ_overrides={"HTTP_HOST": host})
    assert answer.status_code == status


def test_the_link_of_a_new_start_replaces_the_old_cookie(client):
    client.set_cookie("gpueff-80", "of an earlier start")
    assert "Open the whole link" in client.get("/").text
    assert client.get(f"/?token={SECRET}", headers=BROWSER, follow_redirects=True).text == (
        "private /?"
    )
