"""An HTTP server on 127.0.0.1, which idle or slow connections of other users cannot block."""

import contextlib
import io
import socket
import threading
from socketserver import TCPServer, ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from gpueff.base.errors import GpueffError

ADDRESS = "127.0.0.1"
MAX_WAITING = 128  # Connections whose request has not come yet. Each takes a thread.
_MAX_HEAD_BYTES = 1 << 16


class Server(ThreadingMixIn, WSGIServer):
    """Listens from the start. Port 0 stands for any free one."""

    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, port: int) -> None:
        self._waiting: list[socket.socket] = []  # The oldest first.
        self._lock = threading.Lock()
        try:
            super().__init__((ADDRESS, port), _Handler)
        except OSError as error:
            raise GpueffError(
                f"cannot use port {port}: {error.strerror}; leave out --port to get a free one"
            ) from None

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's would wait for DNS to name the address.
        self.server_name, self.server_port = self.socket.getsockname()
        self.setup_environ()

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._lock:
            self._waiting.append(request)
            if len(self._waiting) > MAX_WAITING:
                with contextlib.suppress(OSError):
                    self._waiting.pop(0).shutdown(socket.SHUT_RDWR)  # That ends its thread.
        super().process_request(request, client_address)

    def stop_waiting(self, connection: socket.socket) -> None:
        with self._lock, contextlib.suppress(ValueError):
            self._waiting.remove(connection)


class _Handler(WSGIRequestHandler):
    server: Server
    timeout = 60

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # The client has gone, or says nothing.
            if head := self._read_head():
                self.rfile = io.BytesIO(head)  # No page takes a body.
                super().handle()

    def get_environ(self) -> dict[str, Any]:
        return {**super().get_environ(), "REMOTE_PORT": str(self.client_address[1])}

    def _read_head(self) -> bytes:
        """The request line and the headers; nothing if they break off or are too long."""
        head = bytearray()
        try:
            with self.rfile as stream:
                while line := stream.readline(_MAX_HEAD_BYTES - len(head)):
                    head += line
                    if line in (b"\r\n", b"\n"):
                        return bytes(head)
            return b""
        finally:
            self.server.stop_waiting(self.connection)

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, since a request's address may hold the secret."""
