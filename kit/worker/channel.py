"""JSON messages over a socket, one a line, with file descriptors riding along."""

from __future__ import annotations

import json
import os
import socket
import traceback
from collections.abc import Sequence
from typing import Any

Message = dict[str, Any]


class Channel:
    def __init__(self, fd: int) -> None:
        self.socket = socket.socket(fileno=fd)
        self.socket.setblocking(True)
        self.socket.set_inheritable(False)
        self.fds: list[int] = []

    def send(self, message: Message, fds: Sequence[int] = ()) -> None:
        data = json.dumps(message).encode() + b"\n"
        sent = socket.send_fds(self.socket, [data[:1]], fds) if fds else 0
        self.socket.sendall(data[sent:])

    def has_message(self) -> bool:
        try:
            return bool(self.socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        except OSError:
            return False

    def receive(self) -> Message | None:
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
        message: Message = json.loads(b"".join(chunks))
        return message

    def send_error(self, error: BaseException) -> None:
        """Describe an exception without the worker's own frames."""
        here = os.path.dirname(__file__)
        described = traceback.TracebackException.from_exception(error)
        described.stack[:] = [frame for frame in described.stack if not frame.filename.startswith(here)]
        chain: list[BaseException] = []
        link: BaseException | None = error
        while link is not None and len(chain) < 10:
            chain.append(link)
            link = link.__cause__
        self.send(
            {
                "error": type(error).__name__,
                "text": str(error)[:2000],
                "causes": [f"{type(cause).__name__}: {str(cause)[:500]}" for cause in chain[1:]],
                "module": getattr(error, "name", None) if isinstance(error, ModuleNotFoundError) else None,
                "in_library": any("-packages" in frame.filename for frame in described.stack[-1:]),
                "traceback": "".join(described.format())[-8000:],
            }
        )
