"""Runs SWE-ReX's server in a sandbox of `paddock serve`, and drives it with SWE-ReX's own client."""

import argparse
import asyncio
import secrets
import socket
from typing import Any

from e2b import Sandbox, Template
from swerex.runtime.abstract import BashAction, CreateBashSessionRequest, WriteFileRequest
from swerex.runtime.remote import RemoteRuntime

PORT = 8000


def resolve_localhost_names() -> None:
    """Leads *.localhost to this machine, which not every resolver does."""
    resolve = socket.getaddrinfo

    def getaddrinfo(host: Any, *args: Any, **named: Any) -> Any:
        return resolve("localhost" if str(host).endswith(".localhost") else host, *args, **named)

    socket.getaddrinfo = getaddrinfo


async def drive(sandbox: Sandbox, folder: str) -> None:
    # Whoever can reach `paddock serve` can reach a sandbox's ports, so SWE-ReX gets a token of its own.
    token = secrets.token_hex()
    sandbox.commands.run(f"swerex-remote --host 127.0.0.1 --port {PORT} --auth-token {token} >/tmp/swe-rex.log 2>&1", background=True, timeout=0)
    runtime = RemoteRuntime(host="http://" + sandbox.get_host(PORT), auth_token=token, timeout=10)
    try:
        await runtime.wait_until_alive(timeout=60)
    except TimeoutError:
        raise SystemExit("SWE-ReX's server did not answer. Its log:\n" + sandbox.files.read("/tmp/swe-rex.log")) from None

    # A session is one shell, which keeps its state between commands.
    await runtime.create_session(CreateBashSessionRequest(startup_timeout=30))
    await runtime.run_in_session(BashAction(command="place=$E2B_SANDBOX_ID"))
    observation = await runtime.run_in_session(BashAction(command="echo $place"))
    print("the shell runs in:", observation.output.strip())

    await runtime.write_file(WriteFileRequest(path=f"{folder}/hello.txt", content="written through SWE-ReX"))
    print("hello.txt:", sandbox.files.read(f"{folder}/hello.txt"))
    await runtime.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("template", nargs="?", default="base", help="a template that has swerex-remote (default: %(default)s)")
    parser.add_argument("--build-from", metavar="IMAGE", help="first build the template on this image, which has Python and pip")
    parser.add_argument("--folder", default="/home/user/project", help="where to write, in the sandbox (default: %(default)s)")
    args = parser.parse_args()

    if args.build_from:
        steps = Template().from_image(args.build_from).run_cmd("pip install --break-system-packages swe-rex==1.4.0", user="root")
        Template.build(steps, args.template, on_build_logs=lambda entry: print(entry.message))

    resolve_localhost_names()
    with Sandbox.create(args.template) as sandbox:
        print("sandbox:", sandbox.sandbox_id)
        asyncio.run(drive(sandbox, args.folder))


if __name__ == "__main__":
    main()
