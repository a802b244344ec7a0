import time

import e2b
import pytest
from conftest import eventually, out, own_route

FILL = "mkdir -p a/b; echo one > a/b/file; chmod 750 a/b/file; ln -s b/file a/link; echo two > /tmp/file"
LOOK = "cat a/link /tmp/file; stat -c %a a/b/file"
FILLED = "one\ntwo\n750"


def test_a_pause_stops_the_processes_and_keeps_them(sdk, box):
    box.commands.run(FILL)
    counter = box.commands.run("while sleep 0.05; do date +%s%N >> times; done", background=True, timeout=0)
    eventually(lambda: box.files.exists("times"))
    assert box.pause()
    paused = time.time_ns()
    assert not box.pause()
    assert (box.get_info().state, box.is_running()) == (e2b.SandboxState.PAUSED, False)
    with pytest.raises(e2b.SandboxException):
        box.files.read("times")
    time.sleep(0.5)
    resumed = time.time_ns()
    box = sdk.Sandbox.connect(box.sandbox_id)
    assert out(box, LOOK) == FILLED
    assert [found.pid for found in box.commands.list()] == [counter.pid]
    eventually(lambda: int(out(box, "tail -n 1 times")) > resumed)
    assert not [moment for moment in box.files.read("times").split() if paused < int(moment) < resumed]


def test_a_pause_without_memory_keeps_the_files(sdk):
    box = sdk.Sandbox.create(envs={"A": "1"})
    box.commands.run(FILL + "; touch gone")
    box.commands.run("sleep 1000", background=True)
    for _ in range(2):
        assert box.pause(keep_memory=False)
        box.connect()
        assert (out(box, LOOK), out(box, "echo $A"), box.commands.list()) == (FILLED, "1", [])
        box.commands.run("rm -f gone")
    assert not box.files.exists("gone")
    assert len(own_route(f"/sandboxes/{box.sandbox_id}")["runs"]) == 3
    box.pause()
    assert box.kill()
    with pytest.raises(e2b.NotFoundException):
        box.connect()


def test_it_can_pause_at_its_timeout_and_wake_at_a_request(sdk):
    box = sdk.Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    box.commands.run(FILL)
    box.set_timeout(1)
    eventually(lambda: box.get_info().state == e2b.SandboxState.PAUSED)
    assert out(box, LOOK) == FILLED
    assert box.get_info().state == e2b.SandboxState.RUNNING


def test_a_snapshot_has_the_files_and_no_process(sdk, box):
    box.commands.run(FILL)
    box.commands.run("sleep 1000", background=True)
    unnamed, named = box.create_snapshot(), box.create_snapshot(name="Kept")
    box.commands.run("rm -r a")
    assert len(box.commands.list()) == 1
    assert [found.snapshot_id for found in box.list_snapshots().next_items()] == [named.snapshot_id, unnamed.snapshot_id]
    box.kill()
    for template in (unnamed.snapshot_id, "kept"):
        restored = sdk.Sandbox.create(template)
        assert (out(restored, LOOK), restored.commands.list()) == (FILLED, [])
        restored.commands.run("echo changed > a/b/file")
    assert sdk.Sandbox.delete_snapshot(named.snapshot_id)
    assert not sdk.Sandbox.delete_snapshot(named.snapshot_id)
    assert out(restored, "cat a/link") == "changed"
    with pytest.raises(e2b.SandboxException, match="not found"):
        sdk.Sandbox.create("kept")


def test_forks_go_their_own_ways(box):
    box.commands.run(FILL + "; touch locked; chmod 0 locked")
    first, second = box.fork(count=2, timeout=100)
    assert out(box, "stat -c %a locked") == "0"
    first.files.write("a/b/file", "first\n")
    assert (out(first, "cat a/link"), out(second, LOOK), out(box, LOOK)) == ("first", FILLED, FILLED)
    assert out(second, "echo $E2B_SANDBOX_ID") == second.sandbox_id


def test_the_changes_are_listed(box):
    box.commands.run(FILL)
    listed = [(change["kind"], change["path"]) for change in own_route(f"/sandboxes/{box.sandbox_id}/changes")]
    assert listed == [("added", "/home/user/a/b/file"), ("added", "/home/user/a/link"), ("added", "/tmp/file")]
