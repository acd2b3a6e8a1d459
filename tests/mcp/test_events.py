"""Events, and waiting for anything, through MCP."""


def test_events_are_paged_and_awaited_and_a_bare_wait_shows_each_thing_once(session):
    start = session.call("orca_events")
    assert start["events"] == []
    awaited = session.start("orca_events", since=start["cursor"], timeout_seconds=120)
    session.call("orca_launch", session="train", command="sleep 1.5; exit 3")
    assert awaited.result(120).structured_content["events"][0]["kind"] == "started"

    (waited,) = session.fail("orca_wait", any_one=True)["jobs"]
    assert (waited["session"], waited["outcome"]) == ("train", "failed")
    assert session.fail("orca_wait", any_one=True, timeout_seconds=0)["timed_out"]

    first = session.call("orca_events", since=start["cursor"], limit=1)
    second = session.call("orca_events", since=first["cursor"], limit=1)
    assert (first["more"], "more" in second) == (True, False)
    assert [(e["kind"], e["needs_you"]) for e in second["events"]] == [("failed", "failed")]
    latest = session.call("orca_events", limit=1)
    assert (latest["events"], latest["more_before"]) == (second["events"], True)
    assert session.fail("orca_events", since="yesterday")["error"]["code"] == "USAGE"
