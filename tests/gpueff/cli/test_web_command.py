"""`gpueff web` as a process, on the demo's jobs."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import pytest

from gpueff.reports.web.server import MAX_WAITING

COMMAND = [sys.executable, "-m", "gpueff", "web"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@contextlib.contextmanager
def started(directory):
    env = {"PATH": "", "TMPDIR": str(directory)}
    with subprocess.Popen([*COMMAND, "--demo"], env=env, **PIPES) as web:
        try:
            web.greeting = ""
            for line in web.stdout:
                web.greeting += line
                if "Ctrl-C" in line:
                    break
            port, web.secret = re.search(
                r"http://127.0.0.1:(\d+)/\?token=(\S+)", web.greeting
            ).groups()
            web.port = int(port)
            yield web
        finally:
            web.kill()


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with started(tmp_path_factory.mktemp("web")) as web:
        yield web


def status(web, path):
    with contextlib.closing(HTTPConnection("127.0.0.1", web.port, timeout=60)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def connect(web):
    return socket.create_connection(("127.0.0.1", web.port), timeout=60)


def test_it_prints_the_tunnel_and_listens_on_loopback_only(web):
    assert f"ssh -N -L {web.port}:127.0.0.1:{web.port} " in web.greeting
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [
        row[1] for row in sockets if row[3] == "0A" and row[1].endswith(f":{web.port:04X}")
    ]
    assert listening == [f"0100007F:{web.port:04X}"]


def test_only_the_link_opens_it(web):
    assert status(web, f"/?token={web.secret}") == 200
    assert {status(web, path) for path in ("/", "/job/48213", "/nothing", "/?token=0")} == {403}


def test_the_cookie_belongs_to_the_account_of_the_very_connection(web):
    if os.geteuid():
        pytest.skip("only root can open a socket as another account")

    def ask(connection, path, cookie=""):
        client = HTTPConnection("127.0.0.1", web.port)
        client.sock = connection
        client.request("GET", path, headers={"Cookie": cookie})
        with client.getresponse() as answer:
            return answer.status, answer.getheader("Set-Cookie", "").partition(";")[0]

    _, cookie = ask(connect(web), f"/?token={web.secret}")
    with connect(web) as own, socket.socket() as other:
        os.fchown(other.fileno(), 61002, -1)
        other.bind(("127.0.0.2", own.getsockname()[1]))
        other.connect(("127.0.0.1", web.port))
        assert [ask(each, "/", cookie)[0] for each in (other, own)] == [403, 200]


def test_idle_and_slow_connections_make_way(web):
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(connect(web)) for _ in range(MAX_WAITING + 20)]
        for connection in idle[-50:]:
            connection.sendall(b"GET / HTTP/1.1\r\nHost: 127")
        assert status(web, f"/?token={web.secret}") == 200
        assert [connection.recv(1) for connection in idle[:20]] == [b""] * 20


def test_a_port_in_use_is_one_line(web):
    done = subprocess.run([*COMMAND, "--demo", "--port", str(web.port)], **PIPES)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == (
        f"gpueff: cannot use port {web.port}: Address already in use; "
        "leave out --port to get a free one\n"
    )


@pytest.mark.parametrize("port", ["-1", "65536", "http"])
def test_what_is_no_port_is_refused(port):
    done = subprocess.run([*COMMAND, "--demo", f"--port={port}"], **PIPES)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_it_logs_nothing_and_sigterm_leaves_nothing(tmp_path):
    with started(tmp_path) as web, connect(web):
        assert status(web, f"/nothing?token={web.secret}") == 404
        for request in (f"GET /?token={web.secret} no HTTP\r\n\r\n", "GET /" + "a" * 100_000):
            with connect(web) as connection, contextlib.suppress(ConnectionError):
                connection.sendall(request.encode())
                connection.recv(1)
        assert os.listdir(tmp_path)
        web.send_signal(signal.SIGTERM)
        assert web.communicate(timeout=60) == ("", "")
        assert (web.returncode, os.listdir(tmp_path)) == (0, [])
