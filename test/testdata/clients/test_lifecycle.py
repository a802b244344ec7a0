import datetime

import e2b
import pytest
from conftest import eventually, out


def test_create_connect_and_kill(sdk):
    box = sdk.Sandbox.create(metadata={"a b": "c&d=%"}, envs={"A": "1"}, timeout=100)
    assert box.is_running()
    info = box.get_info()
    assert (info.metadata, info.state, info.template_id) == ({"a b": "c&d=%"}, e2b.SandboxState.RUNNING, "base")
    assert round((info.end_at - info.started_at).total_seconds()) == 100
    again = sdk.Sandbox.connect(box.sandbox_id, timeout=5)
    assert out(again, "echo $A $E2B_SANDBOX_ID") == f"1 {box.sandbox_id}"
    assert box.get_info().end_at == info.end_at
    assert box.kill()
    assert not box.is_running()
    assert not box.kill()
    with pytest.raises(e2b.NotFoundException):
        sdk.Sandbox.connect(box.sandbox_id)
    with pytest.raises(e2b.SandboxException, match="not found"):
        box.commands.run("true")


def test_list_filters_and_pages(sdk):
    ids = [sdk.Sandbox.create(metadata={"n": str(n % 2), "a b": "c&d=%"}).sandbox_id for n in range(5)]
    pages = sdk.Sandbox.list(limit=2)
    listed = []
    while pages.has_next:
        listed.append([found.sandbox_id for found in pages.next_items()])
    assert listed == [ids[:2:-1], ids[2:0:-1], ids[:1]]
    sdk.Sandbox.pause(ids[3])

    def matching(**query):
        return [found.sandbox_id for found in sdk.Sandbox.list(e2b.SandboxQuery(**query)).next_items()]

    assert matching(metadata={"n": "1", "a b": "c&d=%"}) == [ids[3], ids[1]]
    assert matching(state=[e2b.SandboxState.PAUSED]) == [ids[3]]
    assert matching(metadata={"n": "2"}) == []


def test_the_timeout_can_be_moved_and_ends_a_command(box):
    box.set_timeout(1000)
    assert box.get_info().end_at > datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=900)
    with pytest.raises(e2b.SandboxException, match="time limit"):
        box.set_timeout(100_000)
    command = box.commands.run("sleep 100", background=True)
    box.set_timeout(1)
    with pytest.raises(e2b.SandboxException):
        command.wait()
    eventually(lambda: not box.is_running())


def test_metrics_follow_the_workload(box):
    box.commands.run("head -c 20000000 /dev/urandom > big")
    box.commands.run("python3 -c 'x = bytearray(b\"1\") * 100_000_000\nwhile True: pass'", background=True)

    def shown():
        latest = box.get_metrics()[-1]
        return latest.mem_total > latest.mem_used > 100e6 and latest.disk_total > latest.disk_used > 20e6 and latest.cpu_used_pct > 0

    eventually(shown)


def test_a_size_holds_within_the_ceiling(sdk):
    box = sdk.Sandbox.create(cpu_count=1, memory_mb=128)
    assert (box.get_info().cpu_count, box.get_info().memory_mb) == (1, 128)
    with pytest.raises(e2b.SandboxException, match="can have 2048"):
        sdk.Sandbox.create(memory_mb=4096)


def test_what_is_not_supported_says_so(sdk):
    with pytest.raises(e2b.AuthenticationException):
        sdk.Sandbox.create(api_key="e2b_" + "0" * 40)
    with pytest.raises(e2b.SandboxException, match="nothing.* was not found"):
        sdk.Sandbox.create("nothing")
    for options in ({"volume_mounts": {"/data": "data"}}, {"mcp": {"x": {}}}, {"network": {"egress_proxy": {"address": "proxy.test:1080"}}}):
        with pytest.raises(e2b.SandboxException, match="Paddock does not support"):
            sdk.Sandbox.create("base", **options)
    with pytest.raises(Exception, match="Paddock does not support volumes"):
        e2b.Volume.create("data")
    assert sdk.Sandbox.list().next_items() == []
