import json
from dataclasses import asdict

import pytest

from foreman.errors import BadInput
from foreman.maintenance.recipe_checks import once_merged
from foreman.model.recipe.recipe import Gate, Recipe, read_recipe, stored_recipe

YAML = """\
# Written by a person.
commands:
  install: make deps
  dev: make serve
foreman:
  start: make serve
  gates:
    typecheck: mypy
    build: make
    lint: true
    test: make test
"""
GATES = (
    Gate("test", "make test"),
    Gate("lint", "true"),
    Gate("typecheck", "mypy"),
    Gate("build", "make"),
)


def from_yaml(text, root_names=()):
    return read_recipe({".opsee/config.yaml": text.encode()}, root_names)


@pytest.mark.parametrize(
    "text",
    [
        YAML,
        "\ufeff" + YAML.replace("\n", "\r\n"),
        YAML.replace("gates", "Gates").replace("fore", "Fore"),
    ],
)
def test_gates_run_as_test_lint_typecheck_and_then_as_written(text):
    assert from_yaml(text) == Recipe("make deps", GATES, start="make serve")


@pytest.mark.parametrize("text", ["", "# nothing yet", "foreman:", "foreman:\n  gates:\n    test:"])
def test_a_recipe_may_be_empty(text):
    assert from_yaml(text) == Recipe()


def test_an_error_in_the_json_copy_names_the_key():
    written = b'{"foreman": {"gates": {"test": {"command": "x", "timeout": "soon"}}}}'
    with pytest.raises(BadInput, match=r'json: foreman\.gates\.test\.timeout: "timeout" must be'):
        read_recipe({".opsee/config.json": written}, ())


def test_the_json_copy_comes_first_and_the_yaml_fills_its_gaps():
    files = {
        ".opsee/config.json": b'{"commands": {"install": "npm i"}}',
        ".opsee/config.yaml": YAML.encode(),
    }
    assert read_recipe(files, ()) == Recipe("npm i", GATES, start="make serve")


def test_a_lockfile_implies_the_install_unless_one_is_named():
    assert read_recipe({}, ["package-lock.json"]).install == "npm ci"
    assert from_yaml(YAML, ["package-lock.json"]).install == "make deps"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("foreman:\n  gate:\n    test: x", 'line 2: unknown key "gate". Did you mean "gates"?'),
        ("foreman:\ngates:\n  test: x", 'line 2: "gates" belongs under "foreman"'),
        ("foreman:\nstart: serve", 'line 2: "start" belongs under "foreman"'),
        ("foreman:\n  setup: x\nteardown: y", 'line 3: "teardown" belongs under "foreman"'),
        ("foreman:\n  gates:\n  - make test", 'line 2: "gates" must hold'),
        ("foreman:\n  gates:\n    test: [a, b]", 'line 3: "test" must be one shell command'),
        ("formean:\n  gates:\n    test: x", 'line 1: "gates" belongs under "foreman", not'),
        ("foreman:\n  gates:\n    test: a\xa0b", 'line 3: "test" has a no-break space'),
        ("foreman:\n  verify: browsr", 'line 2: "verify" cannot be "browsr". Did you mean'),
        ("foreman:\n  review: never", 'line 2: "review" cannot be "never". '),
        ("review: none", 'line 1: "review" belongs under "foreman"'),
        ("foreman:\n  setup: x\nProtected: [ci]", 'line 3: "protected" belongs under "foreman"'),
        ("foreman:\n  protected: ../ci", 'line 2: "protected" must be a path inside'),
        ("foreman:\n  learnings_file: ../x.md", 'line 2: "learnings_file" must be a path inside'),
        ("foreman:\n  readiness_url: localhost", 'line 2: "readiness_url" must be a URL'),
        ("foreman:\n  ports: [5432]", 'line 2: "ports" needs the name of a variable'),
        ("foreman:\n  gates:\n    a: {paths: x}", 'line 3: Gate "a" needs a "command"'),
        ("foreman:\n  gates:\n    a: {command: x, path: y}", 'line 3: unknown key "path". Did'),
        ("foreman:\n  gates:\n    a: {command: x, timeout: soon}", 'line 3: "timeout" must be'),
        ("foreman:\n  gates:\n    a: {command: x, directory: /}", 'line 3: "directory" must be'),
        ("foreman:\n  gates:\n    a: {command: x, paths: '*.{a,b}'}", 'line 3: "paths" has no'),
        ("foreman:\n  branch: a/{idd}", 'line 2: "branch" cannot use {idd}'),
        ("foreman:\n\tgates: x", "line 2: not valid YAML"),
        ("foreman:\n\xa0\xa0setup: x", "line 2 is indented with no-break spaces"),
    ],
)
def test_a_broken_recipe_is_never_read_as_having_no_gates(text, expected):
    with pytest.raises(BadInput) as caught:
        from_yaml(text)
    assert f".opsee/config.yaml: {expected}" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("foreman:\n\tgates: x", "not tabs"),
        (f"```yaml\n{YAML}```", "code fence"),
        ("foreman:\n  gates:\n    test:\xa0make", "no-break space"),
    ],
)
def test_a_recipe_that_was_pasted_is_refused_with_the_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        from_yaml(text)


@pytest.mark.parametrize("written", ["none", "None", "'NONE'", "off", "false", "No"])
def test_review_is_turned_off_as_people_type_it(written):
    assert from_yaml(f"foreman:\n  review: {written}").review == "none"


@pytest.mark.parametrize(
    "text", ["foreman: {review: auto}", "foreman: {review: On}", "review: {by: another tool}"]
)
def test_review_stays_on(text):
    assert from_yaml(text) == Recipe(review="auto")


@pytest.mark.parametrize("written", ["/ci/**, ./run.sh", "[ci/**, 'run.sh']"])
def test_protected_paths_are_a_list_or_a_line(written):
    assert from_yaml(f"foreman:\n  protected: {written}").protected == ("ci/**", "run.sh")


def test_a_gate_is_called_what_the_team_calls_it():
    assert from_yaml("foreman: {gates: {API-tests: x}}").gates == (Gate("api-tests", "x"),)


def test_a_rehearsed_file_is_compared_with_what_its_merge_would_give():
    given = {".opsee/config.yaml": YAML.encode()}
    assert once_merged(given, {".opsee/config.yaml": b"foreman: {setup: old}"}, ()) is None
    assert once_merged(given, {".opsee/config.json": b'{"name": "shop"}'}, ()) is None
    outranking = {".opsee/config.json": b'{"foreman": {"gates": {"test": "true"}}}'}
    assert "config.json decides gates," in once_merged(given, outranking, ())
    assert "config.json: line 1" in once_merged(given, {".opsee/config.json": b"{"}, ())


def test_a_recipe_stored_by_the_first_release_still_loads():
    stored = {"install": None, "gates": [{"name": "test", "command": "make test"}]}
    assert stored_recipe(stored) == Recipe(gates=GATES[:1])


def test_a_monorepos_recipe_is_read_as_people_type_it_and_survives_storage():
    recipe = from_yaml("""
Foreman:
  Requires: Docker, big
  Ports: [DB_PORT]
  Env: {Db_Url: "db:${DB_PORT}", EMPTY: }
  Verify: Browser
  Stack: yes
  Gates:
    api:
      Command: pytest
      Directory: ./api/
      Paths: [/api/**, ./shared/, "!**/*.md"]
      Timeout: 20 m
""")
    assert recipe == Recipe(
        gates=(Gate("api", "pytest", ("api/**", "shared", "!**/*.md"), "api", 1200),),
        ports=("DB_PORT",),
        env={"Db_Url": "db:${DB_PORT}", "EMPTY": ""},
        requires=("big", "docker"),
        verify="browser",
        stack=True,
    )
    stored = json.dumps(asdict(recipe))
    assert json.dumps(asdict(stored_recipe(json.loads(stored)))) == stored
