"""`gpueff web`: the pages on 127.0.0.1, for an ssh tunnel."""

import argparse
import contextlib
import os
import secrets
import signal
import socket

from gpueff.base.errors import UsageError
from gpueff.base.people import user_name
from gpueff.cli.config import command_settings

_GREETING = """\
Open this link in your browser. Keep it secret: it shows all that you may see.

  http://{address}:{port}/?token={secret}

If the browser is on another computer, first run this there, and leave it running:

  ssh -N -L {port}:{address}:{port} {user}@{host}

If ssh cannot reach that host, add -J and the address that you usually log in to.
Press Ctrl-C here to stop."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=int, default=0, metavar="N", help="the port to use (default: a free one)"
    )
    parser.add_argument("--demo", action="store_true", help="show simulated jobs; needs no Slurm")


def run(args: argparse.Namespace) -> int:
    if not 0 <= args.port <= 65535:
        raise UsageError("--port takes a number up to 65535, such as 8765")
    # These end it as Ctrl-C does, so that the demo's directory is removed.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        _serve(args)
    return 0


def _serve(args: argparse.Namespace) -> None:
    from gpueff.reports.web.app import create_app
    from gpueff.reports.web.gate import gated
    from gpueff.reports.web.server import ADDRESS, Server
    from gpueff.reports.web.source import ClusterSource, Source

    with Server(args.port) as server, contextlib.ExitStack() as stack:
        source: Source = ClusterSource(args.config)
        if args.demo:
            from gpueff.standalone.demo.web import demo_source

            source = stack.enter_context(demo_source())
        else:
            command_settings(args.config)  # A broken file is better told here than on each page.
        secret = secrets.token_hex(24)
        server.set_app(gated(create_app(source), secret))
        here = {"user": user_name(os.getuid()), "host": socket.gethostname()}
        greeting = _GREETING.format(address=ADDRESS, port=server.server_port, secret=secret, **here)
        print(greeting, flush=True)
        server.serve_forever()
