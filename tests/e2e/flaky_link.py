"""Relays TCP connections on the loopback, and cuts each one once it has carried `max_bytes`."""

import contextlib
import select
import socket
import threading


class FlakyLink:
    def __init__(self, target, max_bytes):
        host, port = target.split(":")
        self.target = (host, int(port))
        self.max_bytes = max_bytes
        self.breaks = 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=self.listener.accept()[:1], daemon=True).start()

    def relay(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(self.target) as server:
            carried = 0
            while carried < self.max_bytes:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (server if source is client else client).sendall(data)
                    carried += len(data)
            self.breaks += 1

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
