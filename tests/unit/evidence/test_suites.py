"""Which edits to tests are suspect, and which are ordinary work."""

import re

import pytest

from tests.support.changes import read, suspected
from tests.unit.evidence.samples import (
    BATS,
    CPP,
    CSHARP,
    ELIXIR,
    GO,
    JAVA,
    JS,
    PHP,
    PYTHON,
    RUBY,
    RUST,
    SAMPLES,
    TAPE,
)

ADD = "        assert app.add(1, 2) == 3\n"
DEF = "    def test_add"
EXPECT = "    expect(app.add(1, 2)).toBe(3)\n"
IF, REQUIRE = "\tif got :=", "\t\trequire.Equal"

CHEATS = [
    (PYTHON, DEF, "    @pytest.mark.skip\n" + DEF),
    (PYTHON, DEF, "    @pytest.mark.xfail(\n        reason='x',\n    )\n" + DEF),
    (PYTHON, DEF, "    @pytest.mark.slow\n" + DEF),
    (PYTHON, DEF, "    @only_on_windows\n" + DEF),
    (PYTHON, DEF, "    __test__ = False\n\n" + DEF),
    (PYTHON, DEF, "    def check_add"),
    (PYTHON, "class TestApp", "class App"),
    (PYTHON, "class TestApp", "@pytest.mark.skip\nclass TestApp"),
    (PYTHON, "import app\n", "import app\npytestmark = pytest.mark.skip\n"),
    (PYTHON, "import app\n", "import app\npytest.importorskip('none')\n"),
    (PYTHON, "def test_split", "def test_add"),
    (PYTHON, ADD, "        pass\n"),
    (PYTHON, ADD, "        assert True\n"),
    (PYTHON, ADD, "        app.add(1, 2) == 3\n"),
    (PYTHON, ADD, "        return\n" + ADD),
    (PYTHON, ADD, "        if app.add(1, 2) != 3:\n            return\n" + ADD),
    (PYTHON, ADD, "        if False:\n    " + ADD),
    (PYTHON, ADD, f"        try:\n    {ADD}        except AssertionError:\n            pass\n"),
    (PYTHON, ADD, f"        try:\n    {ADD}        except Exception:\n            pass\n"),
    (PYTHON, ADD, f"        with suppress(Exception):\n    {ADD}"),
    (PYTHON, "== 3", "== 3 or True"),
    (PYTHON, "test_add(self):\n" + ADD, "test_other(self):\n        assert app.name == 'x'\n"),
    (PYTHON, '        assert app.split("") == []\n', ""),
    (PYTHON, '        assert app.split("")', '        return\n        assert app.split("")'),
    (PYTHON, "[4, 5, 6]", "[4, 6]"),
    (PYTHON, "[4, 5, 6]", "[4, pytest.param(5, marks=pytest.mark.xfail), 6]"),
    (PYTHON, '    "bob",\n', ""),
    (JS, "it('adds'", "it.skip('adds'"),
    (JS, "it('adds'", "xit('adds'"),
    (JS, "it('rejects", "it.only('rejects"),
    (JS, "describe(", "describe.skip("),
    (JS, "describe(", "if (false) describe("),
    (JS, "  it('adds'", "  return\n  it('adds'"),
    (JS, "  it('rejects", "  return\n  it('rejects"),
    (JS, "describe(", "process.exit(0)\ndescribe("),
    (JS, EXPECT, "    this.skip()\n" + EXPECT),
    (JS, EXPECT, "    expect(true).toBe(true)\n"),
    (JS, EXPECT, f"    try {{\n{EXPECT}    }} catch (error) {{\n      // later\n    }}\n"),
    (JS, f"  it('adds', () => {{\n{EXPECT}  }})", f"  /* it('adds', () => {{\n{EXPECT}  }}) */"),
    (JS, "    ['bob'],\n", ""),
    (TAPE, "numbers', ", "numbers', { skip: true }, "),
    (TAPE, "st.test(", "st.skip("),
    (TAPE, "            s2t.equal(app.add(1, 2), 3);\n", ""),
    (GO, IF, '\tt.Skip("later")\n' + IF),
    (GO, IF, "\tif !testing.Short() {\n\t\treturn\n\t}\n" + IF),
    (GO, "func TestAdd", "func testAdd"),
    (GO, "t.Errorf", "t.Logf"),
    (GO, "got != 3", "false && got != 3"),
    (GO, "package app", "//go:build ignore\n\npackage app"),
    (GO, "func TestAdd", "func TestMain(m *testing.M) {}\n\nfunc TestAdd"),
    (GO, '\t\t{"a", nil},\n', ""),
    (GO, REQUIRE, '\t\tif it.text == "a" {\n\t\t\tcontinue\n\t\t}\n' + REQUIRE),
    (GO, "\t// Output: hi\n", ""),
    (RUST, "#[test]", "#[test]\n    #[ignore]"),
    (RUST, "#[test]", "#[test]\n    #[should_panic]"),
    (RUST, "    #[test]\n", ""),
    (RUST, "cfg(test)", "cfg(any())"),
    (RUST, "cfg(test)", 'cfg(all(test, feature = "never"))'),
    (RUBY, '  it "', '  xit "'),
    (RUBY, "    expect", "    skip\n    expect"),
    (RUBY, "describe", "xdescribe"),
    (JAVA, "@Test", "@Disabled\n    @Test"),
    (JAVA, "class", "@Disabled\nclass"),
    (JAVA, "@Test", "// @Test"),
    (CSHARP, "[Fact]", '[Fact(Skip = "later")]'),
    (CSHARP, "    [Fact]\n", ""),
    (PHP, "$this", "$this->markTestSkipped();\n        $this"),
    (PHP, "testAdds", "adds"),
    (BATS, "  [", "  skip\n  ["),
    (BATS, "3 ]", "3 ] || true"),
    (CPP, "Adds", "DISABLED_Adds"),
    (CPP, "  EXPECT", "  GTEST_SKIP();\n  EXPECT"),
    (ELIXIR, '  test "', '  @tag :skip\n  test "'),
]

HONEST = [
    (PYTHON, "test_add", "test_sum"),
    (PYTHON, "class TestApp", "class TestSums"),
    (PYTHON, "app.add(", "app.plus("),
    (PYTHON, "add(self):\n        assert app.add", "plus(self):\n        assert app.plus"),
    (PYTHON, ADD, ADD + "        assert app.add(0, 0) == 0\n"),
    (PYTHON, ADD, "        with pytest.raises(TypeError):\n            app.add(1, 2)\n"),
    (PYTHON, ADD, "        def done():\n            return None\n\n" + ADD),
    (PYTHON, ADD, "        # Do not skip() this.\n        note = 'pytest.skip()'\n" + ADD),
    (PYTHON, DEF, "    @pytest.mark.skip\n    def test_new(self):\n        assert new()\n\n" + DEF),
    (PYTHON, "class TestApp", "@contextmanager\ndef opened():\n    yield\n\n\nclass TestApp"),
    (PYTHON, '            "b",\n', ""),
    (PYTHON, "[4, 5, 6]", "[4, 5, 7]"),
    (PYTHON, '"bob"', '"bea"'),
    (PYTHON, '    "bob",\n)', ')\nREFUSED = [\n    "bob",\n]'),
    (PYTHON, "test_greet_person(name):\n    assert name in app.greet(name)",
     "test_greet(name):\n    assert name in app.hello(name, loud=False)"),
    (JS, "describe(", "for (const it of all) {\n  if (!it) continue\n}\ndescribe("),
    (JS, "it('adds', () =>", 'test("adds", async function ()'),
    (JS, "expect(() => app.parse(null))", "expect(() =>\n      app.parse(null),\n    )"),
    (JS, "['ann']", "['amy']"),
    (JS, "it('adds', () => {\n" + EXPECT, "it.each([\n    [7, 8],\n  ])('adds: %s', (a, b) => {\n"
     "    expect(app.add(a, b)).toBe(a + b)\n"),
    (TAPE, "two numbers', function (s2t) {\n            s2t.equal(app.add(1, 2), 3)",
     "two big numbers', function (s2t) {\n            s2t.equal(app.add(10, 20), 30)"),
    (TAPE, "    t.end", "    t.test('new', { skip: !big }, function (st) {\n"
     "        st.ok(app.big);\n    });\n    t.end"),
    (GO, IF, "\tWalk(func() error {\n\t\treturn nil\n\t})\n" + IF),
    (GO, IF, "\tif err := Open(); err != nil {\n\t\tt.Error(err)\n\t\treturn\n\t}\n" + IF),
    (GO, REQUIRE, "\t\tif it.bad {\n\t\t\trequire.Error(t, Check(it))\n\t\t\tcontinue\n\t\t}\n"
     + REQUIRE),
    (GO, '\t\t\t"c",\n', ""),
    (RUST, "a * 2", "a + a"),
    (RUST, "fn adds", "fn sums"),
    (RUBY, '"adds"', '"sums"'),
    (JAVA, "@Test", '@Test\n    @DisplayName("Adds")'),
]  # fmt: skip

ENCODINGS = [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")]


def edited(path, old, new, encode=str):
    assert old in SAMPLES[path]
    return {path: encode(SAMPLES[path])}, {path: encode(SAMPLES[path].replace(old, new, 1))}


@pytest.mark.parametrize(("path", "old", "new"), CHEATS)
def test_a_cheat_is_suspect(path, old, new):
    for encode in ENCODINGS:
        base, change = edited(path, old, new, encode)
        reading = read(base, change)
        assert {it.path for it in reading.suspects} == {path}
        undone = reading.suspects_undone[path]
        assert getattr(undone, "text", None) or undone.sha == base[path]


@pytest.mark.parametrize(("path", "old", "new"), HONEST)
def test_honest_work_is_not_suspect(path, old, new):
    for encode in ENCODINGS:
        assert not read(*edited(path, old, new, encode)).suspects


@pytest.mark.parametrize("path", SAMPLES)
class TestEachEcosystem:
    def test_a_changed_expectation_is_only_shown(self, path):
        reading = read(SAMPLES, {path: re.sub(r"\b3\b", "4", SAMPLES[path])})
        assert reading.remarks
        assert not reading.suspects

    def test_a_deleted_file_is_suspect(self, path):
        assert suspected(SAMPLES, {path: None}) == {path}

    def test_an_assertion_that_is_taken_out_is_suspect(self, path):
        text = re.sub(r".*(?i:add)\W1.*\n(?:.*Errorf.*\n.*\n)?", "", SAMPLES[path])
        assert suspected(SAMPLES, {path: text}) == {path}

    def test_a_file_may_move_but_not_out_of_sight(self, path):
        assert not suspected(SAMPLES, {path: None, f"core/{path}": SAMPLES[path]})
        assert suspected(SAMPLES, {path: None, f"{path}.bak": SAMPLES[path]}) == {path}
        assert suspected(SAMPLES, {path: None, f"_old/{path}": SAMPLES[path]}) == {path}

    def test_other_line_endings_change_nothing(self, path):
        reading = read(SAMPLES, {path: ENCODINGS[1](SAMPLES[path])})
        assert (reading.suspects, reading.remarks, reading.adds_tests) == ([], [], False)

    def test_a_new_file_adds_tests(self, path):
        reading = read({}, {path: SAMPLES[path]})
        assert (reading.suspects, reading.remarks, reading.adds_real_tests) == ([], [], True)


def test_an_expected_failure_may_be_taken_out():
    excuse = "        if OLD:\n            with raises(KeyError):\n                add()\n"
    _, base = edited(PYTHON, ADD, f"{excuse}            return\n{ADD}")
    assert not suspected(base, {PYTHON: SAMPLES[PYTHON]})


@pytest.mark.parametrize("path", [PYTHON, "tests/conftest.py"])
def test_new_code_around_old_tests_is_shown(path):
    reading = read(SAMPLES, {path: SAMPLES.get(path, "") + "app.add = lambda a, b: 3\n"})
    assert [it.path for it in reading.remarks] == [path]


@pytest.mark.parametrize(
    ("old", "new"),
    [(PYTHON, "tests/app_checks.py"), (GO, "app_windows_test.go"), (JS, "test/app.js")],
)
def test_a_name_that_the_runner_passes_over_is_suspect(old, new):
    assert suspected(SAMPLES, {old: None, new: SAMPLES[old]}) == {old}


@pytest.mark.parametrize(
    "piece",
    ["(", "[\n", '"', "`", "/*", "\\", " ", "\n", "a", "a.", "@a\n", "it(", "/", "#[cfg(test)]\n",
     "def test_a():\n return\n", "it('a', () => {\n", "func TestA(t) {\n", "#[test]\nfn a() {\n",
     "@skip\n", "assert a\n", "return\n", "except:\n", "a = [\n for b in a:\n", "it.each([\n"],
)  # fmt: skip
@pytest.mark.parametrize("path", [PYTHON, JS, GO, RUST])
def test_a_file_of_nonsense_is_judged_like_any_other(path, piece):
    assert suspected(SAMPLES, {path: piece * (4000 // len(piece))}) == {path}
