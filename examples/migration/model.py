#!/usr/bin/env python3
"""A scripted stand-in for a model, which speaks Anthropic's, OpenAI's and Google's API.

Usage: model.py PORT KEY SCRIPT FOLDER

It has the agent run each line of SCRIPT in its shell, and writes what the agent reports of line N
to FOLDER/N. It refuses a request that does not carry KEY.
"""
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Optional

LAST_WORDS = "All steps are done."
PATIENCE_MS = 300_000

Object = dict[str, Any]


def next_command(results: list[str]) -> Optional[str]:
    """Notes the results so far, and gives the next command, or None at the end."""
    for number, result in enumerate(results, 1):
        (FOLDER / str(number)).write_text(result.strip() + "\n")
    return COMMANDS[len(results)] if len(results) < len(COMMANDS) else None


def text_of(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def anthropic(request: Object) -> list[Object]:
    parts = [part for message in request["messages"] if isinstance(message["content"], list) for part in message["content"]]
    results = [text_of(part["content"]) for part in parts if part["type"] == "tool_result"]
    has_shell = any(tool["name"] == "Bash" for tool in request.get("tools", []))
    if command := next_command(results) if has_shell else None:
        block: Object = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command, "timeout": PATIENCE_MS})}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(request['messages'])}", "type": "message", "role": "assistant", "model": request["model"], "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if command else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai(request: Object) -> list[Object]:
    outputs = [item for item in request["input"] if item.get("type") == "function_call_output"]
    # Codex hands back a command that takes long, such as one that waits for a person, and is then asked for the rest.
    results: list[str] = []
    running = ""
    for output in outputs:
        head, _, printed = text_of(output["output"]).partition("Output:\n")
        results.append((results.pop() if running else "") + printed)
        running = head.partition("Process running with session ID ")[2].strip().split("\n")[0]

    def call(name: str, **arguments: Any) -> Object:
        return {"type": "function_call", "call_id": f"call_{len(outputs)}", "name": name, "arguments": json.dumps(arguments)}

    if running:
        item = call("write_stdin", session_id=int(running), chars="", yield_time_ms=PATIENCE_MS)
    elif command := next_command(results):
        item = call("exec_command", cmd=command)
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LAST_WORDS}]}
    response = {"id": f"resp_{len(outputs)}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def google(request: Object) -> list[Object]:
    parts = [part for content in request["contents"] for part in content["parts"]]
    results = ["\n".join(map(str, part["functionResponse"]["response"].values())) for part in parts if "functionResponse" in part]
    if command := next_command(results):
        part: Object = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
    else:
        part = {"text": LAST_WORDS}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        endings = {"/messages": anthropic, "/responses": openai, ":streamGenerateContent": google}
        answer = next((api for ending, api in endings.items() if self.path.partition("?")[0].endswith(ending)), None)
        if not answer:
            return self.send_error(404)
        if KEY not in [self.headers.get(name, "").removeprefix("Bearer ") for name in ("X-Api-Key", "Authorization", "X-Goog-Api-Key")]:
            return self.send_error(401)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in answer(json.loads(body)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    KEY, FOLDER = sys.argv[2], Path(sys.argv[4])
    COMMANDS = [line for line in Path(sys.argv[3]).read_text().splitlines() if line and not line.startswith("#")]
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        print("listening", flush=True)
        server.serve_forever()
