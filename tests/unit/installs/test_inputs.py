"""Which changes to a repository make its install run again."""

import pytest

from foreman.git.history import ABSENT, Difference, TreeEntry
from foreman.installs.inputs import inputs_of, may_name_files

FILE, EDITED = TreeEntry("100644", "a" * 40), TreeEntry("100644", "b" * 40)
LINK = TreeEntry("120000", "b" * 40)
DIRECTORIES = {".", "src", "src/shop", "packages", "packages/ui", "schema"}
NPM = {"package.json": '{"scripts": {"test": "vitest"}}', "package-lock.json": "cli.js"}
UV = {"pyproject.toml": "[project]", "uv.lock": "", "README.md": "See notes.md"}


def runs_again(change, command, files, listed=(), made=("node_modules",), maps_modules=False):
    how, path = change.split()
    old, new = {"add": (ABSENT, FILE), "edit": (FILE, EDITED), "delete": (FILE, ABSENT)}.get(
        how, (FILE, LINK)
    )
    texts = {name: text for name, text in files.items() if may_name_files(name)}
    inputs = inputs_of(command, texts, DIRECTORIES, {*files}, {*listed}, maps_modules=maps_modules)
    return inputs.are_changed_by([Difference(path, old, new)], made)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        *((it, True) for it in ("edit package-lock.json", "delete package.json", "add .npmrc")),
        *((it, True) for it in ("add binding.gyp", "add packages/new/package.json")),
        *((it, True) for it in ("edit .gitignore", "link src/a.ts", "add node_modules/x/a.js")),
        *((it, False) for it in ("edit src/a.ts", "add src/cli.js", "delete src/a.ts")),
        *((it, False) for it in ("add notes.md", "add src/data.json", "edit tsconfig.json")),
    ],
)
def test_npm_runs_again_for_what_it_read_or_would_look_for(change, expected):
    assert runs_again(change, "npm ci", NPM, listed={".", "packages"}) == expected


@pytest.mark.parametrize("change", ["add src/shop/tax.py", "add notes.md", "edit src/shop/a.py"])
def test_a_package_manager_that_walks_the_sources_does_not_depend_on_them(change):
    assert not runs_again(change, "uv sync", UV, listed=DIRECTORIES)


@pytest.mark.parametrize(
    ("command", "files", "maps_modules"),
    [
        ("cat schema/*.sql > all", {}, False),
        ("sh install.sh", {"install.sh": "generate"}, False),
        ("npm ci", {"package.json": '{"scripts": {"postinstall": "generate"}}'}, False),
        ("npm ci && npm run routes", NPM, False),
        ("pip install .", {**UV, "schema/old.py": ""}, False),
        ("pip install -e .", UV, True),
    ],
)
def test_a_script_depends_on_every_name_in_a_directory_that_it_lists(command, files, maps_modules):
    seen = {"listed": {"schema"}, "maps_modules": maps_modules}
    assert runs_again("add schema/new.sql", command, files, **seen)
    assert not runs_again("add src/new.sql", command, files, **seen)


def test_a_file_that_a_script_only_looks_for_counts_once_it_is_there():
    script = {"install.sh": "test -e src/extras && install-extras"}
    assert runs_again("add src/extras/a.c", "sh install.sh", script)
    assert not runs_again("add src/other/a.c", "sh install.sh", script)


def test_a_file_that_a_script_names_counts_even_if_it_was_not_opened():
    command = "if [ -s dev.txt ]; then pip install -r dev.txt; fi"
    assert runs_again("edit dev.txt", command, {})
    assert not runs_again("edit src/index.js", "npm ci", {"package.json": '{"main": "index.js"}'})


@pytest.mark.parametrize("change", ["add packages/new/a.py", "add src/other.py", "add LICENSE"])
def test_a_package_manager_takes_in_new_members_modules_and_licences(change):
    files = UV | {"packages/ui/pyproject.toml": ""}
    assert runs_again(change, "uv sync", files, listed=DIRECTORIES)


@pytest.mark.parametrize(
    "command",
    [
        "(cd api && uv sync --frozen) && (cd web && npm ci)",
        "python3 -m venv .venv\n.venv/bin/pip install -e '.[dev]'",
        "echo begun >> log; yarn",
    ],
)
def test_a_plain_install_may_be_written_in_many_ways(command):
    assert not runs_again("add src/shop/tax.py", command, UV, listed=DIRECTORIES)
