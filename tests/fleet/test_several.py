"""`run` and `provision` on `-n a,b,c`."""

import json


def test_run_labels_each_line_and_exits_with_the_highest_code(local, node):
    node.write("code", "7")
    local.write("code", "0")
    command = r"printf 'one\ntwo'; echo oops >&2; exit $(cat code)"
    ran = local.ctl("run", "-n", "local,gpu1,local", "--", command, code=7)
    assert sorted(ran.stdout.splitlines()) == [
        "gpu1:  one",
        "gpu1:  two",
        "local: one",
        "local: two",
    ]
    assert "gpu1:  oops\n" in ran.stderr
    assert ran.stderr.endswith("1 of 2 nodes failed: gpu1 (7)\n")

    gone, here = local.ctl_json("run", "-n", "gone,local", "--", command, code=65)["nodes"]
    assert (gone["node"], gone["error"]["code"]) == ("gone", "REMOTE_NODE_UNREACHABLE")
    assert (here["node"], here["stdout"], here["exit_code"]) == ("local", "one\ntwo", 0)
    local.ctl("run", "-n", "local,bad name", "--", "touch ran", code=64)
    assert not (local.home / "ran").exists()


def test_provision_records_every_node_that_answers(sandbox, pm, project):
    nodes = [sandbox.add_node(name, installed=False, configured=False) for name in "ab"]
    reply = pm.ctl_json("provision", "-n", "a,gone,b", cwd=project, code=65)
    assert [node.get("changed") for node in reply["nodes"]] == [True, None, True]
    assert set(json.loads(pm.config_file.read_text())["remote_nodes"]) == {"a", "b"}
    assert all((node.home / "orca/project/README.md").exists() for node in nodes)
    assert pm.ctl("provision", "-n", "a,b", cwd=project).stdout.count("nothing changed") == 2
