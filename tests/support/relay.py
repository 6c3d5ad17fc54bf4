"""A TCP proxy in front of a test's own server, which can stall as a broken one does, or lag as a far one."""

import socket
import threading
import time
from contextlib import suppress


class Relay:
    """Started by `with`. After `stall`, open connections stay open and carry nothing; new ones work."""

    def __init__(self, target_port, delay=0):
        self._delay = delay  # in seconds, each way
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = [self._listener]
        self._stalled = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for one in self._sockets:
            with one, suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)

    def stall(self):
        stalled, self._stalled = self._stalled, threading.Event()
        stalled.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = [self._listener.accept()[0], socket.create_connection(self._target)]
                self._sockets += ends
                for source, sink in (ends, ends[::-1]):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    arguments = source, sink, self._stalled, self._delay
                    threading.Thread(target=_forward, args=arguments, daemon=True).start()


def _forward(source, sink, stalled, delay):
    with suppress(OSError):
        while data := source.recv(1 << 20):
            time.sleep(delay)
            if not stalled.is_set():
                sink.sendall(data)
        if not stalled.is_set():
            sink.shutdown(socket.SHUT_WR)
