import io
import os

import e2b
import pytest
from conftest import eventually, fetch, out


def test_write_and_read(box):
    written = box.files.write("new/a é.txt", "héllo")
    assert (written.name, written.path) == ("a é.txt", "/home/user/new/a é.txt")
    assert box.files.read("~/new/a é.txt") == out(box, "cat new/*") == "héllo"
    data = os.urandom(5_000_000)
    for options in ({}, {"gzip": True}, {"use_octet_stream": True}):
        box.files.write("/tmp/big", io.BytesIO(data), **options)
        assert box.files.read("/tmp/big", format="bytes") == data
    box.files.write("/tmp/big", "")
    assert box.files.read("/tmp/big") == ""
    many = box.files.write_files([{"path": "one/a", "data": "1"}, {"path": '/tmp/"b"', "data": b"2"}])
    assert [box.files.read(entry.path) for entry in many] == ["1", "2"]
    assert many[1].path == '/tmp/"b"'
    with pytest.raises(e2b.NotFoundException):
        box.files.read("nothing")
    with pytest.raises(e2b.InvalidArgumentException):
        box.files.read("new")
    with pytest.raises(e2b.SandboxException):
        box.files.write("/proc/x", "refused")


def test_folders(box):
    assert box.files.make_dir("a/b")
    assert not box.files.make_dir("a/b")
    box.files.write("a/b/c", "123")
    box.commands.run("ln -s b/c a/link")
    assert [entry.path for entry in box.files.list("a")] == ["/home/user/a/b", "/home/user/a/link"]
    assert [entry.name for entry in box.files.list("a", depth=2)] == ["b", "c", "link"]
    info = box.files.get_info("a/b/c")
    assert (info.type, info.size, info.permissions, info.owner) == (e2b.FileType.FILE, 3, "-rw-r--r--", "user")
    assert box.files.get_info("a/link").symlink_target == "/home/user/a/b/c"
    assert box.files.rename("a/b", "/tmp/far/away").type == e2b.FileType.DIR
    assert (box.files.exists("a/b"), box.files.read("/tmp/far/away/c")) == (False, "123")
    box.files.remove("/tmp/far")
    box.files.remove("/tmp/far")
    assert not box.files.exists("/tmp/far") and not box.files.exists("/etc/passwd/below")
    with pytest.raises(e2b.NotFoundException):
        box.files.list("nothing")


def test_a_files_metadata(box):
    box.files.write("file", "123", metadata={"Kind": "test"})
    assert box.files.get_info("file").metadata == {"kind": "test"}


def test_a_watch(sdk, box):
    box.files.make_dir("watched")
    events = []
    if sdk.is_async:
        watch = box.files.watch_dir("watched", events.append, recursive=True, include_entry=True)
    else:
        watch = box.files.watch_dir("watched", recursive=True, include_entry=True)

    def saw(name, kind):
        if not sdk.is_async:
            events.extend(watch.get_new_events())
        return (name, kind) in [(event.name, event.type.value) for event in events]

    box.files.write("watched/a", "1")
    box.commands.run("mkdir -p watched/in/deep; touch watched/in/deep/b")
    eventually(lambda: saw("a", "create") and saw("a", "write") and saw("in/deep/b", "create"))
    box.commands.run("mv watched/a watched/c; rm watched/in/deep/b")
    eventually(lambda: saw("a", "rename") and saw("in/deep/b", "remove"))
    assert events[0].entry.path == "/home/user/watched/a"
    watch.stop()
    eventually(lambda: "paddock\n" not in box.commands.run("cat /proc/[2-9]/comm /proc/[0-9][0-9]*/comm || true").stdout)


def test_signed_urls(sdk, box):
    other = sdk.Sandbox.create()
    other.files.write("a b.txt", "theirs")
    assert fetch(box.upload_url("a b.txt"), b"ours", {"Content-Type": "application/octet-stream"})[0] == 200
    url = box.download_url("a b.txt", use_signature_expiration=100)
    assert (fetch(url), fetch(other.download_url("a b.txt"))) == ((200, b"ours"), (200, b"theirs"))
    assert fetch(url, headers={"Range": "bytes=1-2"}) == (206, b"ur")
    assert fetch(url, b"overwritten")[0] == 401
    assert fetch(url.replace("b.txt", "c.txt"))[0] == 401
    assert fetch(box.download_url("a b.txt", use_signature_expiration=-10))[0] == 401
