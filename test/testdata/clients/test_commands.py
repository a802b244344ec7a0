import threading

import e2b
import pytest
from conftest import eventually, out


def test_streams_and_status(box):
    seen = []
    result = box.commands.run("echo é; echo err >&2", on_stdout=seen.append, on_stderr=seen.append)
    assert (result.stdout, result.stderr, result.exit_code, sorted(seen)) == ("é\n", "err\n", 0, ["err\n", "é\n"])
    with pytest.raises(e2b.CommandExitException) as failed:
        box.commands.run("echo no >&2; exit 7")
    assert (failed.value.exit_code, failed.value.stderr) == (7, "no\n")
    assert out(box, "seq 500000").split() == [str(n) for n in range(1, 500001)]


def test_folder_variables_and_users(sdk):
    box = sdk.Sandbox.create(envs={"A": "sandbox", "B": "sandbox"})
    assert out(box, "whoami; pwd; echo $HOME $A $B", envs={"B": "own"}).split() == ["user", "/home/user", "/home/user", "sandbox", "own"]
    assert out(box, "pwd", cwd="/tmp") == "/tmp"
    assert out(box, "whoami; id -u", user="root").split() == ["root", "0"]
    with pytest.raises(e2b.InvalidArgumentException, match="/nowhere does not exist"):
        box.commands.run("true", cwd="/nowhere")
    with pytest.raises(e2b.AuthenticationException, match="no user"):
        box.commands.run("true", user="postgres")


def test_sudo_seems_to_be_root_and_gains_nothing(box):
    assert out(box, "sudo -n whoami; sudo -E A=1 printenv A; touch f; sudo chown 5:5 f; sudo -u user whoami").split() == ["root", "1", "user"]
    assert out(box, "sudo grep CapEff /proc/self/status").split() == ["CapEff:", "0" * 16]
    get_no_new_privs = 39
    assert out(box, f"sudo python3 -c 'import ctypes; print(ctypes.CDLL(None).prctl({get_no_new_privs}, 0, 0, 0, 0))'").split() == ["1"]
    for refused in ("sudo touch /usr/x", "sudo cat /proc/1/environ", "sudo -u postgres true", "sudo unshare -U true"):
        with pytest.raises(e2b.CommandExitException):
            box.commands.run(refused)


def test_input_background_and_reconnect(sdk, box):
    command = box.commands.run("cat; echo end", background=True, stdin=True)
    assert [(found.pid, found.args[-1]) for found in box.commands.list()] == [(command.pid, "cat; echo end")]
    command.disconnect()
    again = sdk.Sandbox.connect(box.sandbox_id)
    followed = again.commands.connect(command.pid)
    again.commands.send_stdin(command.pid, "typed\n")
    again.commands.close_stdin(command.pid)
    assert followed.wait().stdout == "typed\nend\n"
    assert box.commands.list() == []
    with pytest.raises(e2b.NotFoundException):
        box.commands.connect(99999)


def test_kill_and_deadline_end_the_children_too(box):
    command = box.commands.run("sleep 1001 & echo $$ > pid; wait", background=True)
    eventually(lambda: out(box, "cat pid || true") == str(command.pid))
    assert box.commands.kill(command.pid)
    with pytest.raises(e2b.CommandExitException):
        command.wait()
    eventually(lambda: not box.commands.kill(command.pid))
    with pytest.raises(e2b.TimeoutException):
        box.commands.run("sleep 1002", timeout=1)
    eventually(lambda: "sleep" not in out(box, "cat /proc/[0-9]*/comm || true"))


def test_what_a_command_leaves_behind_lives_on(box):
    assert out(box, ": > count; (while sleep 0.1; do echo more; echo >> count; done) & echo started").startswith("started")
    before = int(out(box, "wc -l < count"))
    eventually(lambda: int(out(box, "wc -l < count")) > before + 3)


def test_a_terminal(sdk, box):
    shown = []
    size = e2b.PtySize(rows=30, cols=100)
    if sdk.is_async:
        terminal = box.pty.create(size, on_data=shown.append)
        waiting = threading.Thread(target=terminal.wait)
    else:
        terminal = box.pty.create(size)
        waiting = threading.Thread(target=lambda: terminal.wait(on_pty=shown.append))
    waiting.start()

    def typing(keys, wanted):
        box.pty.send_stdin(terminal.pid, keys)
        eventually(lambda: wanted in b"".join(shown))

    typing(b"stty size\n", b"30 100")
    box.pty.resize(terminal.pid, e2b.PtySize(rows=10, cols=50))
    typing(b"stty size; echo $TERM\n", b"10 50\r\nxterm-256color")
    # The program itself says that it runs: dash loses an interrupt that comes as it starts one.
    typing(b"echo a$((1+1)) > said; tail -f said\n", b"a2")
    typing(b"\x03", b"^C")
    typing(b"exit 0\n", b"logout")
    waiting.join()
    assert not box.pty.kill(terminal.pid)
