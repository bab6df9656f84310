"""A repository's own prompts, `debug prompt`, and what a report can add."""

from tests.flows.checks.test_reviewer import answer
from tests.flows.steps.test_context import reporting
from tests.support.dashboard import dashboard
from tests.support.fleet import plan
from tests.support.origin import git


def test_debug_prompt_prints_what_each_turn_is_then_sent(live, origin, tmp_path):
    origin.gate("test -e gate.txt -o ! -e implement.txt")
    own = {f"{role}.append.md": f"Our {role} rule." for role in ("triage", "worker", "verifier")}
    own |= {"fix.md": "Fix {{ 7*7 }} things.", "work-reviewer.md": "Our review rule."}
    origin.commit({f".opsee/prompts/{name}": text for name, text in own.items()})
    report = reporting(
        outcome="done",
        summary="Did it.",
        evidence=[{"criterion": "It is done", "evidence": "test_done"}],
        commands=[{"command": "make test", "result": "3 passed"}],
        doubts=["Not tried on Windows."],
    )
    # Each turn uses up the budget, so the next one waits where it can be looked at.
    live.agent(
        f"""
        cat > {tmp_path}/sent; touch $FOREMAN_TURN.txt; echo '{{"cost_usd": 1}}' > $FOREMAN_USAGE
        case $FOREMAN_TURN in
          review) rm review.txt; {answer()};;
          implement) echo Approve. > .opsee/prompts/work-reviewer.md; {report};;
          *) {reporting(outcome="done", summary="Look.")};;
        esac
        """,
        *("--reviews", "--reports", "cost"),
    )
    live.stop_host("north")
    live.submit(origin, plan("a", verification=None), "--budget", 1)
    assert (
        "nothing to review" in live.opsee("foreman debug prompt 1 --role review", expect=2).stderr
    )
    sent = {}
    for step in ("triage", "implement", "gate", "review"):
        shown = live.json("foreman debug prompt OPS-1")
        live.opsee("foreman resume 1") if live.hosts else live.host()
        live.wait(1, expect=int(step != "review"))
        sent[step] = (tmp_path / "sent").read_text()
        assert (shown["step"], shown["prompt"]) == (step, sent[step])

    assert "Our triage rule." in sent["triage"]
    assert all(it in sent["implement"] for it in ("See what happens today", "Our worker rule."))
    assert ("Fix {{ 7*7 }} things." in sent["gate"], "Find the cause" in sent["gate"]) == (1, 0)
    assert "Do not remove, skip or loosen a test" in sent["gate"]
    told = "\nOur review rule.\n", "> Not tried on Windows.", "> Evidence for It is done: test_done"
    assert all(it in sent["review"] for it in told)
    assert "Our verifier rule." in live.opsee("foreman debug prompt 1 --role verifier").stdout

    [ready] = live.json("foreman review 1")["initiatives"][0]["ready"]
    assert ready["doubts"] == ["Not tried on Windows."]
    assert ready["reports"][0]["commands"] == [{"command": "make test", "result": "3 passed"}]
    assert "Doubts      Not tried on Windows.\n" in live.opsee("foreman review 1").stdout
    assert "Its Worker has doubts" in live.wait(1)
    with dashboard(live) as client:
        assert "<bdi>Not tried on Windows.</bdi>" in client.get("/review").text
        assert "work-reviewer" in client.get("/spend").text


def test_a_prompt_file_that_matches_no_role_is_refused_before_any_turn(live, origin, tmp_path):
    live.agent()
    live.cwd = origin.checkout
    (live.cwd / ".opsee/prompts").mkdir(parents=True)
    (live.cwd / ".opsee/prompts/wroker.md").write_text("Use tabs.")
    warned = live.opsee("foreman submit -", stdin=plan(("a", {"ready": "no"}))).stderr
    assert "wroker.md is not used until it is on the default branch" in warned
    origin.commit({})
    said = ".opsee/prompts/wroker.md: it matches no role"

    for command in ("foreman submit -m Hello", "factory start Hello", "foreman debug prompt 1"):
        where = () if "debug" in command else ("--repo", origin.url)
        refusal = live.opsee(command, *where, expect=2).stderr
        assert (said in refusal, 'Did you mean "worker"?' in refusal) == (True, True)
    git(origin.checkout, "remote", "set-url", "origin", f"file://{origin.url}")
    assert said in live.opsee("foreman submit -m Hello", expect=2).stderr
    assert said in live.opsee("foreman check", expect=1).stdout

    live.opsee("task label OPS-1 ready-for-agent")
    live.wait(1, expect=1)
    task = live.tasks(1)["a"]
    assert (said in task["reason"], task["attempts"], live.query("SELECT FROM turns")) == (1, 0, [])
