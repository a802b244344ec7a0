import e2b
import pytest
from conftest import out, visit


@pytest.fixture
def name(sdk):
    return "built-" + ("async" if sdk.is_async else "plain")


def test_a_build_with_every_kind_of_step(sdk, name, tmp_path):
    (tmp_path / "site/deep").mkdir(parents=True)
    (tmp_path / "site/index.html").write_text("the page")
    (tmp_path / "site/deep/file").write_text("deep")
    (tmp_path / "tool.sh").write_text("echo tool")
    template = (
        e2b.Template(file_context_path=tmp_path)
        .from_base_image()
        .set_workdir("/home/user/app")
        .copy("site", "www")
        .copy("tool.sh", "/home/user/bin/tool", mode=0o755)
        .copy("*.sh", "scripts/")
        .set_envs({"GREETING": "hello", "PATH": "/home/user/bin:$PATH"})
        .run_cmd("echo $GREETING $(whoami) > made; echo in the log")
        .run_cmd("whoami >> made", user="root")
        .set_start_cmd("cd www; python3 -m http.server 8000", e2b.wait_for_url("http://localhost:8000/"))
    )
    log = []
    assert not sdk.Template.exists(name)
    sdk.Template.build(template, name, cpu_count=1, memory_mb=512, on_build_logs=log.append)
    assert sdk.Template.exists(name)
    assert "in the log" in [entry.message for entry in log]
    for _ in range(2):
        box = sdk.Sandbox.create(name)
        assert visit(box, 8000) == (200, b"the page")
        assert out(box, "pwd; cat made www/deep/file; echo; tool; ls scripts; echo $GREETING").split("\n") == [
            *("/home/user/app", "hello user", "root", "deep", "tool", "tool.sh", "hello"),
        ]
        box.commands.run("rm made")
    assert (box.get_info().name, box.get_info().memory_mb) == (name, 512)

    sdk.Template.build(e2b.Template().from_template(name).run_cmd("echo further >> made"), name + ":v2")
    assert out(sdk.Sandbox.create(name + ":v2"), "tail -n 1 made") == "further"
    assert out(sdk.Sandbox.create(name), "tail -n 1 made") == "root"
    sdk.Template.assign_tags(name + ":v2", ["default", "prod"])
    assert out(sdk.Sandbox.create(name), "tail -n 1 made") == "further"
    sdk.Template.remove_tags(name, ["v2"])
    assert [tag.tag for tag in sdk.Template.get_tags(name)] == ["default", "prod"]
    assert [name] in [found.names for found in sdk.Template.list().next_items()]
    assert sdk.Template.get_info(name).build_count == len(sdk.Template.list_builds(name).next_items()) == 2


def test_a_failed_build_says_why_and_is_not_used(sdk, name):
    base = e2b.Template().from_base_image
    with pytest.raises(e2b.BuildException, match="ended with status 3"):
        sdk.Template.build(base().run_cmd("exit 3"), name + "-failed")
    with pytest.raises(e2b.SandboxException, match="no finished build"):
        sdk.Sandbox.create(name + "-failed")
    with pytest.raises(e2b.BuildException, match="start command ended with status 4: broken"):
        sdk.Template.build(e2b.Template().from_base_image().set_start_cmd("echo broken; exit 4", "false"), name + "-failed")
    with pytest.raises(e2b.BuildException, match="lacks.*nothing"):
        sdk.Template.build(e2b.Template().from_base_image().set_start_cmd("sleep 100", 'test -n "$(nothing)"'), name + "-failed")
    with pytest.raises(e2b.BuildException, match="cannot pull"):
        sdk.Template.build(e2b.Template().from_image("127.0.0.1:9/nothing"), name + "-failed")
