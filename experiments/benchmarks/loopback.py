"""The simulated model behind an OpenAI-compatible chat endpoint on loopback, for benchmarks and tests."""

import json
import math
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from dspy.lm15 import Config, Message, Request

from salf.models.sim.engine import SimEngine

Json = dict[str, Any]

# A server sees only the prompt's last lines, not the signature.
_FIELDS = {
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


def question(body: Json) -> str:
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def reply(text: str | None, finish: str = "stop", p_fake: float | None = None, **message: Any) -> Json:
    choice: Json = {"index": 0, "message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    if text and p_fake is not None:
        top = [{"token": "fake", "logprob": math.log(p_fake)}, {"token": "real", "logprob": math.log(1 - p_fake)}]
        choice["logprobs"] = {"content": [{**top[text.startswith("real")], "top_logprobs": top}]}
    return choice


def simulated(body: Json) -> Json:
    asked = question(body)
    names = next((names for phrase, names in _FIELDS.items() if phrase in asked), ["new_instructions"])
    hints: Json = {"reply": {name: {"type": "string"} for name in names}}
    if "label" in names:
        hints["choices"] = ["fake", "real"]
    answer = SimEngine().complete(Request("sim", (Message.user(asked),), config=Config(extensions=hints)))
    return reply(answer.text, p_fake=math.exp(answer.logprobs[0].top[0].logprob) if answer.logprobs else None)


class LoopbackModel(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, delay: float = 0.0) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.delay = delay
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.spans: list[tuple[float, float]] = []
        self.answered: list[str] = []
        self.tokens = 0
        self.lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients are killed on purpose."""

    def answer(self, handler: Handler, body: Json) -> None:
        self.send_choice(handler, body, simulated(body))

    def send_choice(self, handler: Handler, body: Json, choice: Json) -> None:
        choice = {name: value for name, value in choice.items() if name != "logprobs" or body.get("logprobs")}
        room = body.get("max_tokens") or body["max_completion_tokens"]
        written = min(room, len(choice["message"]["content"] or "") // 4 + 1)
        usage = {"prompt_tokens": len(json.dumps(body["messages"])) // 4, "completion_tokens": written}
        with self.lock:
            self.tokens += sum(usage.values())
            self.answered.append(json.dumps(body, sort_keys=True))
        time.sleep(max(0.0, handler.began + self.delay - time.monotonic()))
        self.spans.append((handler.began, time.monotonic()))
        handler.send_json(200, {"id": "1", "model": body["model"], "choices": [choice], "usage": usage})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: LoopbackModel

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        self.began = time.monotonic()
        self.server.answer(self, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def send_json(self, status: int, content: Json, headers: Json | None = None) -> None:
        data = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
