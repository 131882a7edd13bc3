"""A chat server on loopback that answers as the simulated model does, and can misbehave."""

import re
import socket
import time
from contextlib import suppress

from salf.experiments.benchmarks.loopback import LoopbackModel, question, reply, simulated

__all__ = ["ChatServer", "Fault", "article", "question", "reply", "verdict_reply", "wants_verdict"]


class Fault(Exception):
    """Raised by a `meddle` function. Status 0 cuts the connection; -1 never answers; -2 cuts the body short."""

    def __init__(self, status, message="trouble", headers=None):
        self.status, self.message, self.headers = status, message, headers or {}


def article(body):
    found = re.search(r"<text>\n(.*?)\n</text>", question(body), re.S)
    return found[1] if found else ""


def wants_verdict(body):
    return "Begin your reply with one word" in question(body)


def verdict_reply(p_fake):
    label = "fake" if p_fake > 0.5 else "real"
    return reply(f"{label}\nconfidence: {max(p_fake, 1 - p_fake):.2f}\nreason: It reads so.", p_fake=p_fake)


class ChatServer(LoopbackModel):
    """`meddle(body)` may raise a Fault, return a reply of its own, or return None for the simulated one."""

    def __init__(self, meddle=lambda body: None, delay=0.0):
        super().__init__(delay)
        self.meddle = meddle
        self.requests, self.keys = [], set()

    @property
    def most_in_flight(self):
        return max(sum(start <= moment < end for start, end in self.spans) for moment, _ in self.spans)

    def answer(self, handler, body):
        self.requests.append(body)
        self.keys.add(handler.headers.get("Authorization"))
        try:
            self.send_choice(handler, body, self.meddle(body) or simulated(body))
        except Fault as fault:
            fail(handler, fault)


def fail(handler, fault):
    if fault.status > 0:
        handler.send_json(fault.status, {"error": {"message": fault.message}}, fault.headers)
        return
    if fault.status == -1:
        time.sleep(1.5)
    if fault.status == -2:
        handler.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{"choices": [')
    handler.close_connection = True
    with suppress(OSError):
        handler.connection.shutdown(socket.SHUT_RDWR)
