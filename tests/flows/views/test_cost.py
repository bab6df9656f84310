from tests.support.fleet import plan


def test_cost_sums_only_what_was_reported_and_absent_is_not_zero(live, origin):
    assert live.json("foreman cost")["totals"]["missing"] == ["turns"]
    live.agent()
    first, _ = live.work_through(origin, plan("a", "b", "c"))
    live.work_through(origin, plan("d"))
    silent = live.json("foreman cost")["totals"]
    assert (silent["status"], silent["turns"]) == ("unavailable", 4)
    assert (silent["total_tokens"], silent["cost_usd"]) == (None, None)
    assert "$" not in live.opsee("foreman cost").stdout

    for task, usage in {
        1: "model = 'big', input_tokens = 90, total_tokens = 100, cost_usd = 0.1",
        2: "model = 'big', total_tokens = 50, cost_usd = 0.2",
        3: "model = 'free', total_tokens = 7",
        4: "model = 'nil', total_tokens = 0, cost_usd = 0, ended_at = now() - interval '2h'",
    }.items():
        mine = f"dispatch_id IN (SELECT id FROM dispatches WHERE task_id = {task})"
        live.query(f"UPDATE turns SET {usage} WHERE {mine} RETURNING id")
    report = live.json("foreman cost")

    def brief(grouping):
        keys = ("name", "status", "missing", "total_tokens", "cost_usd")
        return [tuple(rollup[key] for key in keys) for rollup in report[grouping]]

    assert brief("by_model") == [
        ("big", "available", [], 150, 0.3),
        ("free", "partial", ["cost"], 7, None),
        ("nil", "available", [], 0, 0),
    ]
    assert brief("by_run") == [("1", "partial", ["cost"], 157, 0.3), ("2", "available", [], 0, 0)]
    assert brief("by_step") == [("implement", "partial", ["cost"], 157, 0.3)]
    assert [it["name"] for it in report["by_task"]] == ["OPS-1", "OPS-2", "OPS-3", "OPS-4"]
    assert (report["by_account"][0]["input_tokens"], report["totals"]["output_tokens"]) == (
        90,
        None,
    )
    assert live.json("foreman cost --since 1h")["totals"]["turns"] == 3
    assert live.json("foreman cost --since 1d")["totals"]["turns"] == 4
    assert live.opsee("foreman cost --by run", first).stdout.splitlines()[:2] == [
        "3 turns, tokens 157, cost ≥$0.30",
        "1 turn reported no cost. What is missing is unknown, not zero.",
    ]
    live.opsee("foreman cost 99", expect=2)
