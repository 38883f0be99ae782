"""Stands in for the APIs of Claude Code and Codex, on the test host's loopback.

Asked "make WORD", the model commits WORD.txt, and then says "finished WORD". Logins work as the
real ones do: each refresh token is good once. Every request is logged as a line of JSON.
"""

import base64
import json
import re
import ssl
import sys
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
lock = threading.Lock()
spent: set[str] = set()


def jwt(name: str, lifetime: int) -> str:
    claims = {
        "exp": int(time.time()) + lifetime,
        "email": "dummy@example.org",
        "https://api.openai.com/auth": {"chatgpt_account_id": "dummy", "chatgpt_plan_type": "pro"},
    }
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.{name}"


def next_step(history: Any, has_tools: bool) -> tuple[str | None, str]:
    """The command to run, or else what to say."""
    text = json.dumps(history)
    words = re.findall(r"make (\w+)-file", text)
    if not words or not has_tools:
        return None, "nothing to do"
    word = words[-1]
    if f"call_{word}" in text:
        return None, f"finished {word}, after {' '.join(dict.fromkeys(words))}"
    time.sleep(1)
    return f"echo {word} > {word}.txt && git add {word}.txt && git commit -qm {word}", f"call_{word}"


def messages(body: Json) -> Iterator[Json]:
    command, text = next_step(body["messages"], any(tool["name"] == "Bash" for tool in body.get("tools", [])))
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{time.time_ns()}", "type": "message", "role": "assistant", "model": body["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    if command:
        block = {"type": "tool_use", "id": text, "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if command else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def responses(body: Json) -> Iterator[Json]:
    command, text = next_step(body["input"], "exec_command" in json.dumps(body))
    if command:
        item = {"type": "function_call", "call_id": text, "name": "exec_command"}
        item["arguments"] = json.dumps({"cmd": command})
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    yield {"type": "response.created", "response": {"id": "response"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": "response"}}


def refreshed(token: str) -> Json | None:
    with lock:
        if token in spent:
            return None
        spent.add(token)
    time.sleep(1)
    access, terms = jwt(f"after-{token}", 36000), {"expires_in": 36000, "scope": "user:inference user:profile"}
    return {"access_token": access, "id_token": access, "refresh_token": f"{token}x", **terms}


class Handler(BaseHTTPRequestHandler):
    def answer(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: Any) -> None:
        key = self.headers.get("Authorization") or self.headers.get("x-api-key") or ""
        print(json.dumps({"path": self.path, "key": key.rsplit(".", 1)[-1]}), flush=True)

    def do_GET(self) -> None:
        self.answer(404, "application/json", "{}")

    def do_POST(self) -> None:
        text = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.split("?")[0]
        if path.endswith("/oauth/token"):
            tokens = refreshed(re.findall(r"dummy-refresh-\w+", text.decode())[0])
            self.answer(200 if tokens else 400, "application/json", json.dumps(tokens or {"error": "invalid_grant"}))
        elif path.endswith(("/messages", "/responses")):
            events = (messages if path.endswith("/messages") else responses)(json.loads(text))
            stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
            self.answer(200, "text/event-stream", stream)
        else:
            self.do_GET()


def main(certificate: str, key: str) -> None:
    secure, context = ThreadingHTTPServer(("127.0.0.1", 443), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    threading.Thread(target=secure.serve_forever).start()
    ThreadingHTTPServer(("127.0.0.1", 8099), Handler).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
