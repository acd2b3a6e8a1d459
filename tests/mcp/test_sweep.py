"""A sweep through MCP, from launching it to fetching its results."""

from tests.files.trees import contents, make


def test_a_sweep_is_launched_compared_and_pulled(local, connect):
    script = 'echo "acc: $1"; echo "$1" > acc.json; echo weights > last.pt'
    project = make(local.home / "proj", {"train.sh": script})
    session = connect(cwd=project)
    command = ["sh", "train.sh", "{acc}"]

    queued = session.call(
        "orca_launch", session="sw", command=command, code=".", each={"acc": ["0.9", "0.7"]}
    )
    session.call("orca_wait", sessions=["sw"])

    scores = session.call("orca_status", sessions=["sw-*"], metric="acc")["scores"]
    assert [(score["session"], score["number"]) for score in scores] == [
        ("sw-2", 0.7),
        ("sw-1", 0.9),
    ]
    missing = session.fail("orca_status", session="typo", metric="acc")
    assert missing["error"]["code"] == "NO_SUCH_SESSION"
    session.call("orca_pull", remote=queued["workdir"], local="results", glob="*.json")
    assert contents(project / "results") == {"sw-1/acc.json": "0.9\n", "sw-2/acc.json": "0.7\n"}
