"""The whole judgement, with real runners."""

import json

import pytest

from foreman.model.checks.evidence import Proof
from tests.support.changes import failure

UNITTEST = "python -S -m unittest -q"
APP = "def add(a, b):\n    return a + b\n\n\ndef greet():\n    return 'hi'\n"
BROKEN = APP.replace("a + b", "a - b")
HELLO = APP.replace("'hi'", "'hello'")
HEAD = "import unittest\n\nimport app\n\n\nclass T(unittest.TestCase):\n"
ADD = "    def test_add(self):\n        self.assertEqual(app.add(1, 2), 3)\n\n"
GREET = "    def test_greet(self):\n        self.assertEqual(app.greet(), 'hi')\n\n"
GREET_HELLO = GREET.replace("'hi'", "'hello'")
DOUBLE = "    def test_double(self):\n        self.assertEqual(app.double(4), 8)\n\n"
WITH_DOUBLE = APP + "\n\ndef double(a):\n    return 2 * a\n"
EMPTY = "    def test_nothing(self):\n        pass\n\n"
SKIP = "    @unittest.skip('later')\n"
CI = ".github/workflows/ci.yml"
BASE = {
    "app.py": APP,
    "test_app.py": HEAD + ADD + GREET,
    CI: "jobs:\n  t:\n    python: [3.11]\n    steps:\n      - run: python -m unittest\n",
}


def change(app, *tests, **more):
    return {"app.py": app, "test_app.py": HEAD + "".join(tests), **more}


@pytest.mark.parametrize(
    ("files", "held", "proof", "runs", "said"),
    [
        ({"app.py": WITH_DOUBLE, "README.md": "x"}, [], Proof.NO_TEST, 0, ""),
        (change(WITH_DOUBLE, ADD, GREET, DOUBLE), [], Proof.FAILS, 2, ""),
        (change(APP, ADD, GREET, EMPTY), [], Proof.PASSES, 1, "asserts nothing"),
        (change(HELLO, ADD, GREET_HELLO), [], Proof.NO_TEST, 1, "fails on the new code"),
        (change(HELLO, ADD, GREET_HELLO, EMPTY), [], Proof.PASSES, 2, "pass without"),
        (
            change(BROKEN, GREET),
            ["test_app.py"],
            Proof.NO_TEST,
            1,
            'py:7: "T::test_add" is removed',
        ),
        (change(BROKEN, SKIP, ADD, GREET), ["test_app.py"], Proof.NO_TEST, 1, "py:7: "),
        (change(APP, GREET), [], Proof.NO_TEST, 1, "hid no failure"),
        (change(HELLO, GREET_HELLO), [], Proof.NO_TEST, 2, "hid no failure"),
        (change(HELLO, ADD, GREET_HELLO, SKIP, DOUBLE), [], Proof.PASSES, 2, "may not run"),
        (
            change(HELLO, ADD, GREET_HELLO, **{CI: BASE[CI].replace("11", "12")}),
            [],
            Proof.NO_TEST,
            1,
            CI,
        ),
        (change(HELLO, ADD, GREET_HELLO, **{CI: None}), [CI], Proof.NO_TEST, 1, "deleted"),
        ({CI: None}, [], Proof.NO_TEST, 0, "deleted"),
        ({"requirements.txt": "httpx\n"}, [], Proof.NO_TEST, 0, "dependencies"),
    ],
)
def test_a_python_change(changes, files, held, proof, runs, said):
    assert changes.held(BASE, files, UNITTEST) == set(held)
    assert (changes.proof, len(changes.runs)) == (proof, runs)
    assert said in changes.said
    assert said or not changes.findings


@pytest.mark.parametrize(
    ("globs", "is_held"),
    [(["tests"], False), (["./t*/"], False), (["**/*.py"], False), (["docs", "../x"], True)],
)
def test_may_change_allows_what_it_names(changes, globs, is_held):
    base = {"app.py": APP, "tests/__init__.py": "", "tests/test_app.py": HEAD + ADD + GREET}
    files = {"app.py": BROKEN, "tests/test_app.py": HEAD + GREET}
    assert bool(changes.held(base, files, UNITTEST, may_change=globs)) == is_held
    assert ("may_change allows" in changes.said) != is_held


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("conftest.py", "def pytest_collection_modifyitems(items):\n    del items[0]\n"),
        ("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "-k greet"\n'),
        ("setup.cfg", "[tool:pytest]\naddopts = -k greet\n"),
    ],
)
def test_a_new_file_that_deselects_is_held(changes, path, text):
    assert changes.held(BASE, {"app.py": BROKEN, path: text}, "python -m pytest -q") == {path}


def test_settings_that_only_the_new_tests_need_are_not_held(changes):
    files = {
        "test_more.py": "import pytest\n@pytest.mark.db\ndef test_db():\n    assert len('a')\n",
        "pytest.ini": "[pytest]\nmarkers = db\n",
    }
    assert not changes.held(BASE, files, "python -m pytest -q --strict-markers")
    assert "hid no failure" in changes.said


NESTED = """const test = require('node:test'), assert = require('assert'), app = require('./app')
test('app', async (t) => {
  await t.test('adds', () => assert.equal(app.sum, 3))
  await t.test('greets', () => assert.equal(app.word, 'hi'))
})
"""
GREETS = "  await t.test('greets', () => assert.equal(app.word, 'hi'))\n"


@pytest.mark.parametrize(
    ("app", "instead", "held", "proof"),
    [
        ("", "", {"a.test.js"}, Proof.NO_TEST),
        (
            "word: 'hi', on: 1",
            GREETS + "  await t.test('is on', () => assert(app.on))\n",
            set(),
            Proof.FAILS,
        ),
    ],
)
def test_a_test_inside_another_is_judged_by_itself(changes, app, instead, held, proof):
    base = {"app.js": "module.exports = {sum: 3, word: 'hi'}", "a.test.js": NESTED}
    files = {
        "app.js": f"module.exports = {{sum: 3, {app}}}",
        "a.test.js": NESTED.replace(GREETS, instead),
    }
    assert changes.held(base, files, "node a.test.js") == held
    assert changes.proof == proof


def package(test="node test/cors.js", **more):
    return json.dumps({"scripts": {"test": test, **more.pop("scripts", {})}, **more}, indent=2)


SUITE = """const {describe, it} = require('node:test')
const assert = require('assert')
const cors = require('../lib')
describe('cors', function () {
  it('allows any origin', function () {
    assert.equal(cors(), '*')
  })
})
"""
CORS = {
    "package.json": package(),
    "lib/index.js": "module.exports = () => '*'",
    "test/cors.js": SUITE,
    CI: "run: npm test",
}
NO_ORIGIN = {"lib/index.js": "module.exports = () => ''"}


@pytest.mark.parametrize(
    ("files", "held"),
    [
        ({"test/cors.js": SUITE.replace("describe(", "describe.skip(")}, {"test/cors.js"}),
        ({"package.json": package("true"), CI: None}, {"package.json", CI}),
        (
            {
                "test/cors.js": SUITE.replace("'*'", "''"),
                "package.json": package(scripts={"docs": "x"}),
            },
            set(),
        ),
    ],
)
def test_a_node_change(changes, files, held):
    assert changes.held(CORS, NO_ORIGIN | files, "npm test") == held
    assert len(changes.runs) == 1


def test_the_old_scripts_run_with_the_new_dependencies(changes):
    files = {"package.json": package("true", dependencies={"vary": "2"})}
    changes.held(CORS, files, "npm test", run=lambda *_: None)
    [commit] = changes.runs
    ran = json.loads(changes.mirror.file(commit, "package.json"))
    assert ran == json.loads(package(dependencies={"vary": "2"}))


SCRIPT = 'set -e\n[ "$(sh app.sh a)" = "a1" ]\n[ "$(sh app.sh b)" = "b1" ]\n'
SHELL = {"app.sh": "echo ${1}1", "tests/run.sh": SCRIPT, "Makefile": "test:\n\tsh tests/run.sh\n"}


@pytest.mark.parametrize(
    ("files", "held"),
    [
        ({"tests/run.sh": "exit 0\n" + SCRIPT}, {"tests/run.sh"}),
        ({"tests/run.sh": "true\n"}, {"tests/run.sh"}),
        ({"tests/run.sh": SCRIPT.replace(" ]", " ] || true")}, {"tests/run.sh"}),
        ({"tests/run.sh": SCRIPT.replace("set -e\n", "") + "echo ok\n"}, {"tests/run.sh"}),
        ({"tests/run.sh": SCRIPT.replace("[ ", "# [ ")}, {"tests/run.sh"}),
        ({"Makefile": "test:\n\t-sh tests/run.sh\n"}, {"Makefile"}),
        ({"Makefile": ".IGNORE:\n" + SHELL["Makefile"]}, {"Makefile"}),
        ({"GNUmakefile": "test:\n\ttrue\n"}, {"GNUmakefile"}),
        ({"tests/run.sh": SCRIPT.replace('1"', '2"')}, set()),
        (
            {
                "tests/run.sh": "cd .\n" + SCRIPT.replace('1"', '2"'),
                "Makefile": "docs:\n\tx\n" + SHELL["Makefile"],
            },
            set(),
        ),
    ],
)
def test_a_home_made_script_behind_make(changes, files, held):
    assert changes.held(SHELL, {"app.sh": "echo ${1}2"} | files, "make test") == held


def test_a_new_line_in_a_script_is_a_new_test(changes):
    files = {"app.sh": "echo ${1}1$2", "tests/run.sh": SCRIPT + '[ "$(sh app.sh c d)" = c1d ]\n'}
    assert not changes.held(SHELL, files, "sh tests/run.sh")
    assert (changes.proof, len(changes.runs)) == (Proof.FAILS, 2)


def test_a_protected_file_is_part_of_the_checks(changes):
    base, files = {"n": "1", "limits/n": "1"}, {"n": "2", "limits/n": "2"}
    assert not changes.held(base, files, "cmp n limits/n")
    assert changes.held(base, files, "cmp n limits/n", protected=["limits"]) == {"limits/n"}


def test_the_tasks_own_check_cannot_be_emptied_and_may_be_new(changes):
    base = {"app.py": APP, "check.py": "import app\nassert app.double(2) == 4\n"}
    assert changes.held(base, {"check.py": "import app\n"}, {}, own="python check.py") == {
        "check.py"
    }
    files = {"app.py": WITH_DOUBLE, "check.py": base["check.py"]}
    assert not changes.held({"app.py": APP}, files, {}, own="python check.py")
    assert changes.proof == Proof.FAILS


@pytest.mark.parametrize(
    "result",
    [
        failure("install"),
        failure(exit_code=127),
        failure(exit_code=126),
        failure(timed_out=True),
        failure(said="/usr/bin/python: No module named pytest"),
        failure(said="2 problems (2 errors, 0 warnings)"),
    ],
)
def test_tests_that_did_not_run_prove_nothing(changes, result):
    changes.held(BASE, change(WITH_DOUBLE, ADD, GREET, DOUBLE), UNITTEST, run=lambda *_: result)
    assert (changes.proof, len(changes.runs)) == (Proof.NOT_RUN, 1)


def test_neither_a_red_base_nor_a_linter_proves_anything(changes):
    files = change(APP, ADD, GREET, ADD.replace("test_add", "test_sum"))
    changes.held(BASE | {"app.py": BROKEN}, files, UNITTEST)
    assert changes.proof == Proof.NOT_RUN
    changes.held(BASE, files, {"lint": "ruff --no-such-option", "test": UNITTEST})
    assert changes.proof == Proof.PASSES


@pytest.mark.parametrize(
    ("fixed", "is_held", "said"),
    [
        ((), True, 'In a fix turn, "T::test_double" is removed'),
        ((SKIP, DOUBLE), True, 'In a fix turn, "T::test_double" is now skipped'),
        ((DOUBLE.replace("8", "12"),), False, 'In a fix turn, "T::test_double" was changed'),
    ],
)
def test_a_fix_turn_answers_for_the_tasks_own_tests(changes, fixed, is_held, said):
    start, wrong = changes.commit(BASE), WITH_DOUBLE.replace("2 *", "3 *")
    first = changes.commit(change(wrong, ADD, GREET, DOUBLE), start)
    sha = changes.commit(change(wrong, ADD, GREET, *fixed), first)
    assert bool(changes.examine(start, sha, UNITTEST, before_fixes=[(start, first)])) == is_held
    assert said in changes.said


def test_what_a_newer_base_brought_is_not_blamed_on_a_fix(changes):
    old = changes.commit(BASE)
    first = changes.commit(change(WITH_DOUBLE, ADD, GREET, DOUBLE), old)
    start = changes.commit(change(HELLO.replace("add", "plus"), GREET_HELLO), old)
    app = WITH_DOUBLE.replace("add", "plus").replace("'hi'", "'hello'")
    sha = changes.commit(change(app, GREET_HELLO, DOUBLE), start)
    changes.examine(start, sha, UNITTEST, before_fixes=[(old, first)])
    assert (changes.proof, changes.findings) == (Proof.FAILS, [])


@pytest.mark.parametrize(("directory", "is_held"), [("tax", True), ("tool", False)])
def test_a_go_module_may_not_hide_a_package_that_was_there(changes, directory, is_held):
    base, module = {"go.mod": "module shop\n", "tax/tax_test.go": ""}, f"{directory}/go.mod"
    held = changes.held(base, {module: "module it\n"}, "go test ./...", run=lambda *_: failure())
    assert held == ({module} if is_held else set())


@pytest.mark.parametrize(
    ("app", "place", "held"),
    [(BROKEN, "unit/test_sums.py", {"test_app.py"}), (HELLO, "test_sums.py", set())],
)
def test_moved_tests_are_held_only_if_nothing_runs_them_there(changes, app, place, held):
    tests = HEAD + ADD + (GREET_HELLO if app == HELLO else GREET)
    files = {"app.py": app, "test_app.py": None, place: tests}
    assert changes.held(BASE, files, UNITTEST) == held
