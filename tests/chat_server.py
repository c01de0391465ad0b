"""A scripted OpenAI-compatible server, on loopback. Its model reads a document's first word."""

import json
import math
import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789"
SENTENCE = "Notes on football, baking or astronomy"


class Server(ThreadingHTTPServer):
    """`trouble(body)` may give a status and an error, changes to the reply, or the bytes of a whole response."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bodies, self.paid, self.keys, self.open, self.most_open, self.tokens = [], [], set(), [], 0, 0
        self.trouble = lambda _body: None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.bodies.append(body)
        server.keys.add(self.headers["Authorization"])
        server.open.append(self)
        server.most_open = max(server.most_open, len(server.open))
        time.sleep(0.01)
        status, content = 200, server.trouble(body)
        if isinstance(content, tuple):
            status, error = content
            content = json.dumps({"error": {"message": error} if isinstance(error, str) else error}).encode()
        elif not isinstance(content, bytes):
            reply = completion(body, **content or {})
            server.tokens += reply["usage"].get("total_tokens", 0)
            server.paid.append(message_of(body))
            content = json.dumps(reply).encode()
        server.open.remove(self)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def message_of(body):
    return body["messages"][0]["content"]


def documents_in(body):
    """Those of a call about several, by their numbers."""
    lines = re.findall(r'^(\d+)\. (".*)', message_of(body), re.M)
    return {int(number): json.JSONDecoder().raw_decode(rest)[0] for number, rest in lines}


def token(text, chance, *others):
    listed = [{"token": each, "logprob": math.log(p), "bytes": None} for each, p in [(text, chance), *others]]
    return listed[0] | {"top_logprobs": listed}


def completion(body, finish_reason="stop", prompt_tokens=None, wrap=str, usage=None, several=dict, **changes):
    """It goes by the prompt alone, never by the schema."""
    message = message_of(body)
    fields, logprobs = re.findall(r'the key "(\w+)"', message.splitlines()[-1]), None
    if "answer" in fields:
        topic, options = re.findall(r"Document: (\w+)", message)[-1], json.loads(re.search(r"above\? (.*)", message)[1])
        said = next((each for each in options if topic in each), options[0])
        other, fields = next(each for each in options if each != said), {"answer": said}
        if body.get("logprobs"):
            logprobs = {
                "content": [token('{"answer": "', 1), token(said, 0.6, (other, 0.2), ("?", 0.2)), token('"}', 1)]
            }
    elif "answers" in fields:
        names, documents = re.findall(r"^- ([^:\n]+)", message, re.M), documents_in(body)
        said = {at: next((each for each in names if each in text), names[0]) for at, text in documents.items()}
        fields = {"answers": [{"number": at, "topic": topic} for at, topic in several(said).items()]}
    else:
        topic = max(("football", "baking", "astronomy"), key=message.count)
        fields = {name: topic.title() if name == "topic" else SENTENCE for name in fields}
    read = prompt_tokens or len(message) // 4
    reply = {"role": "assistant", "content": wrap(json.dumps(fields))}
    return {
        "choices": [{"index": 0, "finish_reason": finish_reason, "message": reply, "logprobs": logprobs} | changes],
        "usage": usage or {"prompt_tokens": read, "completion_tokens": 5, "total_tokens": read + 5},
    }
