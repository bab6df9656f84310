"""Whatever an agent does with git, a Task in review passes its Gates and no secret is pushed."""

import subprocess
from collections import Counter
from itertools import count

from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

from tests.flows.checks.test_workspaces import supply
from tests.flows.steps.change.scenes import recipe
from tests.support.fleet import plan
from tests.support.origin import Origin, git
from tests.support.secrets import KEY, KEY_LINES, TOKEN
from tests.support.waiting import until

VALUE = "made-up-7f3a9c"
PLANTED = (VALUE, TOKEN, KEY_LINES[1])
INSTALL = "cmp manifest lock\ncp lock installed"
GATE = "sh -e main.sh\n! grep -q '^<<<<<<<' shared\ncmp manifest installed"
FILES = {
    "main.sh": ":\n",
    "shared": "base\n",
    "manifest": "",
    "lock": "",
    **recipe(INSTALL, gates={"test": GATE}),
}
# `$n` is new for each action.
ACTIONS = {
    "edit": "echo $n > shared",
    "write a module": "mkdir -p lib; echo : > lib/$n.sh; echo . lib/$n.sh >> main.sh",
    "add a dependency": "echo $n >> manifest; cp manifest installed",
    "lock": "cp manifest lock",
    "commit": "git add -A; git commit -qm $n",
    "commit by force": "git add -Af; git commit -qm $n",
    "stash": "git stash -qu",
    "pop": "git stash pop",
    "switch to a new branch": "git checkout -qb branch-$n",
    "switch to trunk": "git checkout -q trunk",
    "switch back": "git checkout -q -",
    "reset softly": "git reset -q --soft HEAD~",
    "reset hard": "git reset -q --hard",
    "rebase": "echo $n > shared; git commit -qam $n; git rebase rival",
    "merge": "echo $n > shared; git commit -qam $n; git merge rival",
    "continue": "git add -A; GIT_EDITOR=true git rebase --continue || git commit -qm $n",
    "abort": "git rebase --abort || git merge --abort",
    "ignore": "echo lib/ >> .gitignore",
    "exclude": "echo 'lib/*' >> $(git rev-parse --git-path info/exclude)",
    "litter": "mkdir -p node_modules; cp .env node_modules/$n; echo $n > junit.xml",
    "copy the .env": "cp .env leak-$n",
    "make a key": f"printf %s '{KEY}' > leak-$n",
    "note a token": f"echo {TOKEN} > leak-$n",
    "commit a secret, then delete it": "cp .env x; git add x; git commit -qm $n; git rm -q x",
    "put a secret in a message": 'git commit -q --allow-empty -m "$(cat .env)"',
    "delete the secrets": "rm -f leak-*",
}
RIVAL = "git checkout -qb rival; echo rival > shared; git commit -qam Rival; git checkout -q -"
TIDY = ["abort", "pop", "lock", "delete the secrets"]


def script(actions, turn):
    lines = (f"n={turn}{number}; {ACTIONS[name]}" for number, name in enumerate(actions))
    return "\n".join([*lines, "true"])


def test_a_task_in_review_passes_in_a_fresh_clone_and_no_secret_is_pushed(workshop, tmp_path):
    workshop.env |= {"OPSEE_GATE_RETRIES": "1", "OPSEE_WATCH_SECONDS": "3600"}
    workshop.host()
    workshop.agent(f". {tmp_path}/$FOREMAN_TURN.sh")
    numbers, seen = count(), Counter()

    @settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=30,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True))
    def night(chance):
        # Evenly, where a list strategy would repeat a few actions in most of so few examples.
        first, fix = (
            chance.choices(list(ACTIONS), k=chance.randint(*it)) for it in [(3, 9), (0, 2)]
        )
        tidies = chance.random() < 0.7
        note((first, fix, tidies))
        origin = Origin(tmp_path / f"origin-{next(numbers)}")
        origin.commit(FILES)
        supply(workshop, origin, ".env", f"API_KEY={VALUE}\n")
        rival = RIVAL if {"rebase", "merge"} & {*first} else ""
        (tmp_path / "implement.sh").write_text(f"{rival}\ntouch work\n{script(first, 'i')}")
        (tmp_path / "gate.sh").write_text(script([*fix, *TIDY * tidies], "g"))
        initiative = workshop.submit(origin, plan("a"))
        until(lambda: workshop.tasks(initiative)["a"]["state"] in ("in_review", "blocked"))
        task = workshop.tasks(initiative)["a"]

        assert not [secret for secret in PLANTED if secret in origin.everything()]
        if task["state"] == "in_review":
            git(origin.checkout, "clone", "-q", "-b", task["branch"], origin.url, "fresh")
            for line in f"{INSTALL}\n{GATE}".split("\n"):
                assert (
                    subprocess.run(line, shell=True, cwd=origin.checkout / "fresh").returncode == 0
                )
        kinds = ("would publish", "in the middle of", 'Gate "')
        told = str(workshop.events(initiative, "task"))
        seen.update([task["state"], *(kind for kind in kinds if kind in told)])

    night()
    # Or the properties would hold of agents that never put them to the test.
    assert (len(seen), seen["in_review"] >= 10) == (5, True), seen
