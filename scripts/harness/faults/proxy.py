"""A proxy between two test parties. It has both their keys, so it sees whole requests."""

import json
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import permutations

from harness.faults.cluster import Cluster, Member

DROP, DROP_ANSWER, CUT, CUT_ANSWER = "dropped", "answers dropped", "cut", "answers cut"
DELAY, REPEAT, REPEAT_LATE = "delayed", "repeated", "repeated late"
FAULTS = [DROP, DROP_ANSWER, CUT, CUT_ANSWER, DELAY, REPEAT, REPEAT_LATE]


@dataclass
class Meddler:
    """What is done to each request. It can be changed while the proxies run."""

    fault: Callable[[], str | None] = lambda: None
    rewrite: Callable[[bytes], bytes] = lambda body: body


def _context(side: "ssl._SSLMethod", member: Member) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.load_cert_chain(member.home / "certificate.pem", member.home / "key.pem")
    return context


@contextmanager
def _proxy(caller: Member, target: Member, meddler: Meddler) -> Iterator[int]:
    as_caller = _context(ssl.PROTOCOL_TLS_CLIENT, caller)
    as_caller.load_verify_locations(target.home / "certificate.pem")

    def connect() -> HTTPSConnection:
        return HTTPSConnection("127.0.0.1", target.port, context=as_caller)

    def post(far: HTTPSConnection, path: str, body: bytes) -> tuple[int, bytes]:
        far.request("POST", path, body)
        answer = far.getresponse()
        return answer.status, answer.read()

    def post_late(path: str, body: bytes) -> None:
        with suppress(OSError, HTTPException):
            post(connect(), path, body)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            self.far = connect()
            # Either side may hang up at any time, and the other then sees the same.
            with suppress(OSError, HTTPException):
                super().handle()
            self.far.close()

        def do_POST(self) -> None:
            body = meddler.rewrite(self.rfile.read(int(self.headers.get("content-length", 0))))
            fault = meddler.fault()
            self.close_connection = fault in (DROP, DROP_ANSWER, CUT, CUT_ANSWER)
            if fault == CUT:
                length = {"content-length": str(len(body) + 1)}
                self.far.request("POST", self.path, body[: len(body) // 2], length)
            if fault in (DROP, CUT):
                return
            time.sleep(0.05 if fault == DELAY else 0)
            if fault == REPEAT_LATE:
                threading.Timer(0.2, post_late, (self.path, body)).start()
            for _ in range(2 if fault == REPEAT else 1):
                status, answer = post(self.far, self.path, body)
            whole = f"HTTP/1.1 {status} \r\ncontent-length: {len(answer)}\r\n\r\n".encode() + answer
            if fault != DROP_ANSWER:
                self.wfile.write(whole[:-1] if fault == CUT_ANSWER else whole)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        as_target = _context(ssl.PROTOCOL_TLS_SERVER, target)
        server.socket = as_target.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def between_all(cluster: Cluster) -> Iterator[Meddler]:
    """Have every member call every other through a proxy."""
    meddler = Meddler()
    with ExitStack() as stack:
        for caller, target in permutations(cluster.members.values(), 2):
            port = stack.enter_context(_proxy(caller, target, meddler))
            card = target.party.call("GET", "/card") | {"url": f"https://127.0.0.1:{port}"}
            caller.party.call("POST", "/peers", json.dumps(card).encode())
        yield meddler
