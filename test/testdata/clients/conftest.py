"""Runs each test with the SDK's sync classes, and again with its async ones."""

import asyncio
import inspect
import json
import os
import threading
import time
import urllib.error
import urllib.request

import e2b
import e2b_code_interpreter
import pytest

loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()


class Awaiting:
    """Makes an async object of the SDK look like its sync twin."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        value = getattr(self.inner, name)
        if not callable(value):
            return wrap(value)

        async def call(*args, **named):
            result = value(*args, **named)
            return await result if inspect.isawaitable(result) else result

        return lambda *args, **named: wrap(asyncio.run_coroutine_threadsafe(call(*args, **named), loop).result())


def wrap(value):
    if isinstance(value, list):
        return [wrap(item) for item in value]
    return Awaiting(value) if "async" in type(value).__module__ and not isinstance(value, Exception) else value


class Sdk:
    def __init__(self, is_async):
        self.is_async = is_async
        self.Sandbox = Awaiting(e2b.AsyncSandbox) if is_async else e2b.Sandbox
        self.Template = Awaiting(e2b.AsyncTemplate) if is_async else e2b.Template
        self.Interpreter = Awaiting(e2b_code_interpreter.AsyncSandbox) if is_async else e2b_code_interpreter.Sandbox


@pytest.fixture(params=["sync", "async"], ids=["plain", "async"])
def sdk(request):
    yield Sdk(request.param == "async")
    for left in e2b.Sandbox.list().next_items():
        e2b.Sandbox.kill(left.sandbox_id)
    for snapshot in e2b.Sandbox.list_snapshots().next_items():
        e2b.Sandbox.delete_snapshot(snapshot.snapshot_id)


@pytest.fixture
def box(sdk):
    return sdk.Sandbox.create()


def out(box, command, **options):
    return box.commands.run(command, **options).stdout.strip()


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def fetch(url, data=None, headers=None, method=None):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers or {}, method=method)) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


def visit(box, port, **headers):
    """Asks for a port's page by its name, which no DNS here knows."""
    return fetch(os.environ["E2B_API_URL"] + "/", headers={"Host": box.get_host(port), **headers})


def own_route(path):
    status, body = fetch(os.environ["E2B_API_URL"] + "/paddock/v1" + path, headers={"X-API-Key": os.environ["E2B_API_KEY"]})
    assert status == 200, body
    return json.loads(body)
