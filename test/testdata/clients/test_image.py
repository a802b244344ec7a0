"""The default template is a Debian image here, whose whole system can be written to."""

import os
import pathlib

import e2b
from conftest import out, own_route


def test_sudo_installs_a_package_and_a_snapshot_keeps_it(sdk, box):
    box.files.write("x.deb", pathlib.Path(os.environ["PACKAGE"]).read_bytes())
    assert out(box, "whoami; echo $HOME; sudo apt-get install -qy ./x.deb >&2; sudo sh -c 'echo $HOME'").split() == ["user", "/home/user", "/root"]
    box.commands.run("sudo rm /usr/bin/tac; echo more >> /etc/debian_version; mv /usr/share/base-files /usr/share/moved")
    changes = {change["path"]: change["kind"] for change in own_route(f"/sandboxes/{box.sandbox_id}/changes")}
    assert [changes[path] for path in ("/usr/bin/x-tool", "/usr/bin/tac", "/etc/debian_version")] == ["added", "deleted", "modified"]
    assert "/etc/passwd" not in changes
    look = "ls /usr/bin/x-tool /usr/bin/tac /usr/share/{base-files,moved}/motd 2>/dev/null || true"
    assert out(sdk.Sandbox.create(box.create_snapshot().snapshot_id), look).split() == ["/usr/bin/x-tool", "/usr/share/moved/motd"]
    assert out(sdk.Sandbox.create(), look).split() == ["/usr/bin/tac", "/usr/share/base-files/motd"]


def test_a_template_on_an_image(sdk):
    steps = e2b.Template().from_image("debian").run_cmd("mkdir -p /opt/bin; ln -s /bin/echo /opt/bin/say", user="root")
    sdk.Template.build(steps.set_envs({"PATH": "/opt/bin:$PATH"}).set_user("root"), "on-debian")
    box = sdk.Sandbox.create("on-debian")
    assert sdk.Sandbox.delete_snapshot("on-debian")
    assert out(box, "say $(whoami) $PWD") == "root /root"
