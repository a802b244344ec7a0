import os
import socket
import urllib.parse

import e2b
import pytest
from conftest import eventually, out, visit

SERVER = """python3 -c '
import http.server
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\n\\r\\n")
            self.wfile.write(self.rfile.readline().upper())
            return
        self.send_response(200); self.end_headers(); self.wfile.write(str(self.headers).encode())
http.server.HTTPServer(("127.0.0.1", 8000), Page).serve_forever()'"""


def reached(box):
    return out(box, "for host in ok other closed; do if curl -fs -m 20 -o /dev/null http://$host.test/; then echo $host; fi; done").split()


def test_rules_narrow_the_ceiling(sdk):
    assert reached(sdk.Sandbox.create()) == ["ok", "other"]
    assert reached(sdk.Sandbox.create(allow_internet_access=False)) == []
    box = sdk.Sandbox.create(network={"allow_out": ["ok.test"], "deny_out": [e2b.ALL_TRAFFIC]})
    assert reached(box) == ["ok"]
    assert box.get_info().network["allow_out"] == ["ok.test"]
    for rules, wanted in (
        ({"deny_out": ["203.0.113.10"]}, ["other"]),
        ({"deny_out": ["203.0.113.0/24"], "allow_out": ["203.0.113.10"]}, ["ok"]),
        ({"deny_out": [e2b.ALL_TRAFFIC], "allow_out": ["203.0.113.20/32"]}, ["other"]),
        ({"deny_out": [e2b.ALL_TRAFFIC], "allow_out": ["*.test"]}, ["ok", "other"]),
        ({"allow_out": [e2b.ALL_TRAFFIC]}, ["ok", "other"]),
    ):
        box.update_network(rules)
        assert reached(box) == wanted, rules


def test_rules_cannot_pass_the_ceiling_and_survive_a_pause(sdk):
    with pytest.raises(e2b.SandboxException, match="does not let a sandbox reach closed.test"):
        sdk.Sandbox.create(network={"allow_out": ["closed.test"], "deny_out": [e2b.ALL_TRAFFIC]})
    with pytest.raises(e2b.SandboxException, match="only addresses"):
        sdk.Sandbox.create(network={"deny_out": ["ok.test"]})
    box = sdk.Sandbox.create(network={"deny_out": ["203.0.113.20"]})
    box.pause(keep_memory=False)
    box.connect()
    assert reached(box) == reached(box.fork()[0]) == ["ok"]


def test_ports(sdk, box):
    status, body = visit(box, 8000)
    assert (status, b"port is not open" in body) == (502, True)
    box.commands.run(SERVER, background=True)
    eventually(lambda: visit(box, 8000)[0] == 200)
    seen = visit(box, 8000, **{"X-API-Key": os.environ["E2B_API_KEY"], "X-Own": "passed"})[1].decode()
    assert box.get_host(8000) in seen and "passed" in seen and os.environ["E2B_API_KEY"] not in seen
    assert visit(sdk.Sandbox.create(), 8000)[0] == 502

    server = urllib.parse.urlsplit(os.environ["E2B_API_URL"])
    with socket.create_connection((server.hostname, server.port)) as client, client.makefile("rb") as replies:
        client.sendall(f"GET / HTTP/1.1\r\nHost: {box.get_host(8000)}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n".encode())
        assert b"101" in replies.readline()
        while replies.readline().strip():
            pass
        client.sendall(b"both ways\n")
        assert replies.readline() == b"BOTH WAYS\n"


def test_private_ports_need_the_token(sdk):
    box = sdk.Sandbox.create(network={"allow_public_traffic": False, "mask_request_host": "masked:${PORT}"})
    box.commands.run(SERVER, background=True)
    token = {"E2B-Traffic-Access-Token": box.traffic_access_token}
    eventually(lambda: visit(box, 8000, **token)[0] == 200)
    seen = visit(box, 8000, **token)[1].decode()
    assert "Host: masked:8000" in seen and box.traffic_access_token not in seen
    assert visit(box, 8000)[0] == visit(box, 8000, **{"E2B-Traffic-Access-Token": "0"})[0] == 403
