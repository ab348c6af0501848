"""Messages as JSON over a socket, one a line, with file descriptors riding along."""

from __future__ import annotations

import json
import socket
from collections.abc import Sequence
from typing import Any

from . import messages


class Channel:
    def __init__(self, fd: int) -> None:
        self.socket = socket.socket(fileno=fd)
        self.socket.setblocking(True)
        self.socket.set_inheritable(False)
        self.fds: list[int] = []

    def send(self, message: tuple[Any, ...], fds: Sequence[int] = ()) -> None:
        data = json.dumps([type(message).__name__, *message]).encode() + b"\n"
        sent = socket.send_fds(self.socket, [data[:1]], fds) if fds else 0
        self.socket.sendall(data[sent:])

    def has_message(self) -> bool:
        try:
            return bool(self.socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        except OSError:
            return False

    def receive(self) -> Any:
        """Return the next message, or None once the other end has gone. Messages alternate strictly."""
        chunks = [b""]
        self.fds = []
        while not chunks[-1].endswith(b"\n"):
            try:
                data, fds, _, _ = socket.recv_fds(self.socket, 1 << 16, 4)
            except ConnectionError:
                return None
            if not data:
                return None
            chunks.append(data)
            self.fds += fds
        name, *fields = json.loads(b"".join(chunks))
        return getattr(messages, name)(*fields)
