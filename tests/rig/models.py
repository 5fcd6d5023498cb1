"""One loopback server that plays the model for Codex, Claude Code and Gemini."""

import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rig import wires
from rig.replies import Hang, Refuse, Say


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict
    body: dict
    user_texts: list

    @property
    def prompt(self):
        """Everything said in the user's name so far."""
        return "\n".join(self.user_texts)

    @property
    def text(self):
        """The whole request, tool results included, as JSON."""
        return json.dumps(self.body, ensure_ascii=False)


class Model:
    """One vendor's scripts, and the requests that reached it."""

    def __init__(self, wire):
        self.wire = wire
        self.requests = []
        self.headers = {}
        self._scripts = []
        self._lock = threading.Lock()

    def answers(self, *replies, when=""):
        """Give these replies in order, then the last for ever, to conversations whose prompt has `when`.

        A reply may be a string to say, or a function from the request to a reply. The newest script wins.
        """
        self._scripts.insert(0, (when, list(replies)))

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            replies = next((replies for when, replies in self._scripts if when in request.prompt), ["ok"])
            reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if callable(reply):
            reply = reply(request)
        return Say(reply) if isinstance(reply, str) else reply


class Models(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.codex, self.claude, self.gemini = Model(wires.Codex), Model(wires.Claude), Model(wires.Gemini)
        self.closing = threading.Event()

    def __getitem__(self, lane):
        return getattr(self, lane)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    """Anything but a model call is refused, so as a proxy it keeps the CLIs off the network."""

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        models = (self.server.codex, self.server.claude, self.server.gemini)
        model = next((model for model in models if model.wire.path in self.path), None)
        if model is None:
            self._send(404, "application/json", "{}", {})
            return
        body = json.loads(raw)
        headers = {name.lower(): value for name, value in self.headers.items()}
        match model.reply_to(Request(self.path, headers, body, model.wire.user_texts(body))):
            case Hang():
                self.server.closing.wait()
            case Refuse(status, error, extra):
                self._send(status, "application/json", json.dumps(error), extra)
            case reply:
                self._send(200, "text/event-stream", model.wire.stream(reply, body), model.headers)

    def _send(self, status, content_type, text, headers):
        payload = text.encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in {
                "Content-Type": content_type,
                "Content-Length": len(payload),
                **headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, *_):
        pass
