"""An OpenAI-compatible chat server on loopback. It answers as the simulated model does, and can misbehave."""

import json
import math
import re
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dspy.lm15 import Config, Message, Request

from salf.models.sim.engine import SimEngine

# A server sees only the prompt's last lines, not the signature.
FIELDS = {
    "Begin your reply with one word": ["label", "confidence", "reason"],
    "only the rewrite": ["rewrite"],
    "only a number": ["similarity"],
    "only your argument": ["argument"],
    "only the debate": ["transcript"],
    "only the rules": ["rules"],
    "only the weaknesses": ["weaknesses"],
    "concrete changes": ["changes"],
    "only the strategy": ["strategy"],
}


class Fault(Exception):
    """Raised by a `meddle` function. Status 0 cuts the connection; -1 never answers; -2 cuts the body short."""

    def __init__(self, status, message="trouble", headers=None):
        self.status, self.message, self.headers = status, message, headers or {}


def question(body):
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def article(body):
    found = re.search(r"<text>\n(.*?)\n</text>", question(body), re.S)
    return found[1] if found else ""


def wants_verdict(body):
    return "Begin your reply with one word" in question(body)


def reply(text, finish="stop", p_fake=None, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    if p_fake is not None:
        top = [{"token": "fake", "logprob": math.log(p_fake)}, {"token": "real", "logprob": math.log(1 - p_fake)}]
        choice["logprobs"] = {"content": [{**top[text.startswith("real")], "top_logprobs": top}]}
    return choice


def verdict_reply(p_fake):
    label = "fake" if p_fake > 0.5 else "real"
    return reply(f"{label}\nconfidence: {max(p_fake, 1 - p_fake):.2f}\nreason: It reads so.", p_fake=p_fake)


def simulated(body):
    asked = question(body)
    names = next((names for phrase, names in FIELDS.items() if phrase in asked), ["new_instructions"])
    hints = {"reply": {name: {"type": "string"} for name in names}}
    if wants_verdict(body):
        hints["choices"] = ["fake", "real"]
    answer = SimEngine().complete(Request("sim", (Message.user(asked),), config=Config(extensions=hints)))
    return reply(answer.text, p_fake=math.exp(answer.logprobs[0].top[0].logprob) if answer.logprobs else None)


class ChatServer(ThreadingHTTPServer):
    """`meddle(body)` may raise a Fault, return a reply of its own, or return None for the simulated one."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, meddle=lambda body: None, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.meddle, self.delay = meddle, delay
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.answered, self.keys = [], [], set()
        self.tokens = self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(body)
            server.keys.add(self.headers.get("Authorization"))
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        try:
            time.sleep(server.delay)
            choice = server.meddle(body) or simulated(body)
        except Fault as fault:
            return self._fail(fault)
        finally:
            with server.lock:
                server.in_flight -= 1
        if not body.get("logprobs"):
            choice.pop("logprobs", None)
        room = body.get("max_tokens") or body.get("max_completion_tokens")
        written = min(room, len(choice["message"]["content"] or "") // 4 + 1)
        usage = {"prompt_tokens": len(json.dumps(body["messages"])) // 4, "completion_tokens": written}
        with server.lock:
            server.tokens += sum(usage.values())
            server.answered.append(json.dumps(body, sort_keys=True))
        return self._send(200, {"id": "1", "model": body["model"], "choices": [choice], "usage": usage})

    def _fail(self, fault):
        if fault.status > 0:
            return self._send(fault.status, {"error": {"message": fault.message}}, fault.headers)
        if fault.status == -1:
            time.sleep(1.5)
        if fault.status == -2:
            self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{"choices": [')
        self.close_connection = True
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
        return None

    def _send(self, status, content, headers=None):
        data = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
