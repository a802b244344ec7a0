"""Runs OpenHands' agent server in a sandbox of `paddock serve`, and drives it with OpenHands' own SDK."""

import argparse
import secrets
import socket
import time
from typing import Any

from e2b import Sandbox, Template
from openhands.sdk import LLM, Agent, Conversation, Event, RemoteWorkspace, Tool
from openhands.sdk.conversation import get_agent_final_response
from openhands.tools.terminal import TerminalTool

PORT = 8000
# cryptography 51 refuses most of the keys that this version of OpenHands derives.
PACKAGES = "openhands-agent-server==1.58.2 openhands-sdk==1.58.2 openhands-tools==1.58.2 'cryptography<51'"
TASK = "Write the value of $E2B_SANDBOX_ID to agent.txt."


def resolve_localhost_names() -> None:
    """Leads *.localhost to this machine, which not every resolver does."""
    resolve = socket.getaddrinfo

    def getaddrinfo(host: Any, *args: Any, **named: Any) -> Any:
        return resolve("localhost" if str(host).endswith(".localhost") else host, *args, **named)

    socket.getaddrinfo = getaddrinfo


def start_server(sandbox: Sandbox, folder: str) -> RemoteWorkspace:
    # Whoever can reach `paddock serve` can reach a sandbox's ports, so OpenHands gets a key of its own.
    key = secrets.token_hex()
    settings = {"SESSION_API_KEY": key, "OH_ENABLE_VSCODE": "false", "OH_PRELOAD_TOOLS": "false", "LITELLM_LOCAL_MODEL_COST_MAP": "true"}
    sandbox.commands.run(f"agent-server --host 127.0.0.1 --port {PORT} >/tmp/openhands.log 2>&1", envs=settings, background=True, timeout=0)
    sandbox.files.make_dir(folder)
    workspace = RemoteWorkspace(host="http://" + sandbox.get_host(PORT), api_key=key, working_dir=folder)
    deadline = time.monotonic() + 120
    while not workspace.client.get("/ready").is_success:
        if time.monotonic() > deadline or not sandbox.commands.list():
            raise SystemExit("OpenHands' server did not answer. Its log:\n" + sandbox.files.read("/tmp/openhands.log"))
        time.sleep(0.5)
    return workspace


def converse(sandbox: Sandbox, workspace: RemoteWorkspace, model: str, base_url: str | None) -> None:
    # The agent calls the model from inside. With `paddock serve --secret`, this is a placeholder for the key.
    key = sandbox.commands.run("printenv LLM_API_KEY").stdout.strip()
    agent = Agent(llm=LLM(model=model, base_url=base_url, api_key=key), tools=[Tool(name=TerminalTool.name)])

    def show(event: Event) -> None:
        print("event:", type(event).__name__)

    conversation = Conversation(agent=agent, workspace=workspace, callbacks=[show], visualizer=None)
    try:
        conversation.send_message(TASK)
        conversation.run()
        print("the agent says:", get_agent_final_response(conversation.state.events))
    finally:
        conversation.close()
    print("agent.txt:", sandbox.files.read(f"{workspace.working_dir}/agent.txt").strip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("template", nargs="?", default="base", help="a template that has agent-server (default: %(default)s)")
    parser.add_argument("--build-from", metavar="IMAGE", help="first build the template on this image, which has Python 3.12 or later and pip")
    parser.add_argument("--folder", default="/home/user/project", help="where to work, in the sandbox (default: %(default)s)")
    parser.add_argument("--model", help="also give a task to an agent with this model, by its LiteLLM name")
    parser.add_argument("--base-url", help="the model's API, if not its provider's usual one")
    args = parser.parse_args()

    if args.build_from:
        steps = Template().from_image(args.build_from).run_cmd(f"pip install --break-system-packages {PACKAGES}", user="root")
        Template.build(steps, args.template, on_build_logs=lambda entry: print(entry.message))

    resolve_localhost_names()
    with Sandbox.create(args.template, timeout=600) as sandbox:
        print("sandbox:", sandbox.sandbox_id)
        workspace = start_server(sandbox, args.folder)
        print("the shell runs in:", workspace.execute_command("echo $E2B_SANDBOX_ID").stdout.strip())
        workspace.file_upload(b"written through OpenHands", f"{args.folder}/hello.txt")
        print("hello.txt:", sandbox.files.read(f"{args.folder}/hello.txt"))
        if args.model:
            converse(sandbox, workspace, args.model, args.base_url)


if __name__ == "__main__":
    main()
