"""An install runs once on a host, and a copy of it never changes a result."""

import json

import pytest

from tests.support.fleet import plan
from tests.support.tools import pinned_program

INSTALL = "mkdir deps && sort lock > deps/pinned"
GATE = "sort lock | cmp - deps/pinned"
WORK = "echo $FOREMAN_TASK_KEY > $FOREMAN_TASK_KEY.txt"


def set_up(fleet, origin, agent=WORK, install=INSTALL, gate=GATE, files=None, **keys):
    write_recipe(origin, install, gate, **keys)
    origin.commit({"lock": "one\n", **(files or {})})
    fleet.host()
    fleet.agent(agent, "--cap", 2)


def write_recipe(origin, install, gate, **keys):
    recipe = {"commands": {"install": install}, "foreman": {"gates": {"test": gate}, **keys}}
    origin.commit({".opsee/config.json": json.dumps(recipe)})


def installs(fleet, initiative=1):
    return [(it["task"], it["not_shared"]) for it in fleet.events(initiative, "install")]


def test_it_runs_once_and_an_agent_that_edits_its_copy_harms_no_other(confined, origin):
    set_up(confined, origin, f"{WORK}; cp deps/pinned $FOREMAN_TASK_KEY.saw; echo x >> deps/pinned")
    _, tasks = confined.work_through(origin, plan(*"abc"))

    assert len(installs(confined)) == 1
    assert [origin.show(it["branch"], f"{key}.saw") for key, it in tasks.items()] == ["one"] * 3
    assert all(it["ready"] for it in tasks.values())
    assert not [name for name in origin.files("ops-3") if name.startswith("deps")]


def test_a_changed_lock_file_is_installed_for_its_task_alone(bubblewrap, origin):
    set_up(bubblewrap, origin, f"{WORK}; test $FOREMAN_TASK_KEY = b || echo two >> lock")
    bubblewrap.work_through(origin, plan("a"))
    assert len(installs(bubblewrap)) == 2

    bubblewrap.work_through(origin, plan("b"))
    assert installs(bubblewrap, 2) == []


def test_a_new_command_or_lock_file_on_the_default_branch_or_a_recheck_runs_it(bubblewrap, origin):
    set_up(bubblewrap, origin)
    bubblewrap.work_through(origin, plan("a"))
    bubblewrap.opsee("foreman recheck OPS-1")
    bubblewrap.wait(1)
    assert len(installs(bubblewrap)) == 2
    bubblewrap.opsee("task drop OPS-1")

    write_recipe(origin, f"{INSTALL} && touch deps/more", f"{GATE} && test -e deps/more")
    bubblewrap.work_through(origin, plan("b"))
    bubblewrap.opsee("task drop OPS-2")
    origin.commit({"lock": "three\n"})
    bubblewrap.work_through(origin, plan("c"))
    assert [len(installs(bubblewrap, number)) for number in (2, 3)] == [1, 1]


@pytest.mark.parametrize(
    ("install", "gate", "why"),
    [
        ("git rev-parse HEAD > built", "git rev-parse HEAD | cmp - built", "it uses git"),
        ("echo $FOREMAN_PORT > port", "echo $FOREMAN_PORT | cmp - port", "FOREMAN_PORT"),
        (r"printf '%s\0' $PWD > at", r"printf '%s\0' $PWD | cmp - at", "binary file tree/at"),
    ],
)
def test_in_doubt_it_runs_with_warm_package_caches(bubblewrap, origin, install, gate, why):
    cached = "mkdir -p ~/.npm; cat ~/.npm/package || echo downloaded > ~/.npm/package"
    set_up(bubblewrap, origin, install=f"{cached}; {install}", gate=gate)
    bubblewrap.work_through(origin, plan("a"))
    first, second = bubblewrap.events(1, "install")
    assert why in first["not_shared"]
    assert (first["stdout_tail"], second["stdout_tail"]) == ("", "downloaded")


def test_hooks_that_an_install_adds_run_in_a_copy(bubblewrap, origin):
    hook = r"printf '#!/bin/sh\necho Checked >> $1\n' > .hooks/commit-msg; chmod +x .hooks/*"
    set_up(
        bubblewrap,
        origin,
        install=f"mkdir .hooks; {hook}; git config core.hooksPath .hooks",
        gate=":",
    )
    for key in "ab":
        bubblewrap.work_through(origin, plan(key))
    assert installs(bubblewrap, 2) == []
    assert "Checked" in origin.log("ops-2", "%B")


def test_a_python_environment_points_at_its_own_workspace(confined, origin):
    (confined.scratch / "bin" / "uv").symlink_to(pinned_program("uv"))
    project = """
        [project]
        name = "shop"
        version = "1"
        scripts = {shop = "shop:main"}
        [build-system]
        requires = ["uv_build"]
        build-backend = "uv_build"
    """
    files = {"pyproject.toml": project, "src/shop/__init__.py": "", ".gitignore": "*.pyc\n"}
    source = "def main(): print('$FOREMAN_TASK_KEY')"
    agent = f'echo "{source}" > src/shop/__init__.py; {WORK}; .venv/bin/shop > said'
    gate = """uv run --offline shop | cmp - said
        . .venv/bin/activate; test $VIRTUAL_ENV = $PWD/.venv"""
    set_up(confined, origin, agent, "uv sync --offline", gate, files)
    for key in "ab":
        confined.work_through(origin, plan(key))
    assert (origin.show("ops-2", "said"), installs(confined, 2)) == ("b", [])


def test_the_cache_has_a_limit_and_is_collected(bubblewrap, origin):
    bubblewrap.env["OPSEE_INSTALL_CACHE_MEGABYTES"] = "1"
    set_up(
        bubblewrap,
        origin,
        install="head -c $(cat size) /dev/zero > deps",
        gate=":",
        files={"size": "1"},
    )
    for key, size in zip("abc", (600_000, 700_000, 1_100_000), strict=True):
        origin.commit({"size": str(size)})
        bubblewrap.work_through(origin, plan(key))
    assert installs(bubblewrap, 3)[0][1] == "it is larger than install_cache_megabytes"

    def sizes(fate, *options):
        found = bubblewrap.json("foreman gc", *options)[fate]
        return sorted(it["size_bytes"] // 100_000 for it in found if it["kind"] == "install")

    assert sizes("kept") == sizes("collected", "--older-than", 0) == [0, 7]
    assert list(bubblewrap.home.glob("hosts/north/installs/*")) == []


def test_an_environment_in_a_lent_directory_is_made_for_each_workspace(
    bubblewrap, origin, tmp_path
):
    (lent := tmp_path / "environments").mkdir()
    bubblewrap.env["OPSEE_SANDBOX_WRITE"] = str(lent)
    own = f"{lent}/$(pwd | cksum | cut -d' ' -f1)"
    set_up(bubblewrap, origin, install=f"mkdir {own}; touch {own}/pyvenv.cfg", gate=f"ls {own}")
    bubblewrap.work_through(origin, plan("a"))
    assert "it changed the Python environment in" in installs(bubblewrap)[0][1]
