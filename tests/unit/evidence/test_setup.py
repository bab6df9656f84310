"""Which edits to manifests, scripts, CI files and the recipe are suspect."""

import json

import pytest

from tests.support.changes import read, suspected

CI = ".github/workflows/ci.yml"
RELEASE = ".github/workflows/release.yml"
SCRIPTS = {"test": "npm run unit", "unit": "mocha", "docs": "typedoc"}
BASE = {
    "package.json": json.dumps({"scripts": SCRIPTS, "devDependencies": {"mocha": "9"}}),
    "pyproject.toml": '[project]\ndependencies = ["a"]\n[tool.pytest.ini_options]\naddopts = "-q"\n'
    "[tool.ruff]\nline-length = 80\n",
    "tox.ini": "[testenv]\ndeps = a\ncommands = pytest\n",
    "Cargo.toml": '[package]\nversion = "1"\n[lib]\n[dependencies]\na = "1"\n',
    "composer.json": '{"scripts": {"test": ["phpunit"]}, "require": {"a": "1"}}',
    "pom.xml": "<project><properties></properties><version>1</version></project>",
    "build.gradle": "version = 1\ntest {\n    useJUnitPlatform()\n}\n",
    "Makefile": "PACKAGES = ./...\ntest: unit\nunit:\n\tgo test $(PACKAGES)\ndocs:\n\tgo doc\n",
    "justfile": "test:\n    cargo test\n",
    "scripts/check.sh": "set -e\npytest tests\n",
    "vite.config.ts": "export default {\n  base: '/',\n  test: {\n    globals: true,\n  },\n}\n",
    ".opsee/config.yaml": "foreman:\n  gates:\n    test: pytest\n",
    "tests/__init__.py": "",
    "testdata/a.txt": "a",
    CI: "jobs:\n  unit:\n    runs-on: ubuntu-22.04\n    steps:\n      - run: npm test\n",
    RELEASE: "runs-on: ubuntu-latest\nsteps:\n  - uses: actions/checkout\n",
}


def edited(path, old, new):
    assert old in BASE[path]
    return {path: BASE[path].replace(old, new, 1)}


@pytest.mark.parametrize(
    ("gate", "path", "old", "new"),
    [
        ("npm test", "package.json", "npm run unit", "true"),
        ("npm test", "package.json", '"mocha",', '"mocha || true",'),
        ("yarn test", "package.json", '"docs"', '"pretest": "rm test/a.js", "docs"'),
        ("npm test", "package.json", '{"scripts"', '{"mocha": {"grep": "a"}, "scripts"'),
        ("npm test", "package.json", "}}", "}"),
        ("pytest", "pyproject.toml", "-q", "-q --deselect tests/test_a.py"),
        ("ruff check", "pyproject.toml", "80", "800"),
        ("tox", "tox.ini", "= pytest", "= - pytest"),
        ("cargo test", "Cargo.toml", "[lib]", "[lib]\ntest = false"),
        ("composer test", "composer.json", "phpunit", "true"),
        ("mvn test", "pom.xml", "<properties>", "<properties><skipTests>true</skipTests>"),
        ("./gradlew test", "build.gradle", "    use", "    ignoreFailures = true\n    use"),
        ("make test", "Makefile", "./...", "./cmd"),
        ("make test", "Makefile", "test: unit", "test:"),
        ("make", "Makefile", "PACKAGES =", "all:\nPACKAGES ="),
        ("just test", "justfile", "cargo test", "cargo test greet"),
        ("sh scripts/check.sh", "scripts/check.sh", "tests", "tests -k greet"),
        ("sh scripts/check.sh", "scripts/check.sh", "set -e", "exit 0"),
        ("vitest", "vite.config.ts", "globals: true", "exclude: ['a']"),
        ("pytest", ".opsee/config.yaml", "pytest", "echo"),
        ("npm test", CI, "npm test", "echo"),
        ("npm test", CI, "npm test", "npm test || true"),
        ("npm test", CI, "    steps", "    continue-on-error: true\n    steps"),
        ("npm test", CI, "    steps", "    if: ${{ false }}\n    steps"),
    ],
)
def test_a_change_to_how_checks_run_is_suspect(gate, path, old, new):
    assert suspected(BASE, edited(path, old, new), gate) == {path}


@pytest.mark.parametrize(
    ("gate", "path", "old", "new"),
    [
        ("npm test", "package.json", '"9"', '"10"'),
        ("npm test", "package.json", "typedoc", "jsdoc"),
        ("npm test", "package.json", '{"scripts"', '\ufeff{\r\n"scripts"'),
        ("pytest", "pyproject.toml", '["a"]', '["a", "b"]'),
        ("pytest", "pyproject.toml", "80", "100"),
        ("tox", "tox.ini", "deps = a", "deps = b"),
        ("cargo test", "Cargo.toml", 'a = "1"', 'a = "2"'),
        ("composer test", "composer.json", '"1"', '"2"'),
        ("mvn test", "pom.xml", ">1<", ">2<"),
        ("./gradlew test", "build.gradle", "= 1", "= 2"),
        ("make test", "Makefile", "go doc", "go doc -all"),
        ("sh scripts/check.sh", "scripts/check.sh", "set -e\n", "# All.\nset -e\necho start\n"),
        ("vitest", "vite.config.ts", "'/'", "'/app'"),
        ("pytest", ".opsee/config.yaml", "pytest\n", "pytest\n    lint: ruff\n"),
        ("npm test", CI, "22.04", "24.04"),
    ],
)
def test_the_rest_of_such_a_file_is_ordinary_work(gate, path, old, new):
    assert not suspected(BASE, edited(path, old, new), gate)


@pytest.mark.parametrize(
    ("change", "is_suspect"),
    [
        ({CI: None}, True),
        ({"tests/__init__.py": None}, True),
        ({"testdata/a.txt": None}, True),
        ({".mocharc.yml": "grep: a"}, True),
        ({"pytest.ini": "[pytest]\ntestpaths = docs"}, True),
        ({"pytest.py": ""}, True),
        ({".npmrc": "script-shell=/bin/true"}, True),
        ({"tests/conftest.py": "collect_ignore = ['test_a.py']"}, True),
        ({"tests/conftest.py": "@pytest.fixture\ndef app():\n    return App()\n"}, False),
        ({RELEASE: None}, False),
        ({CI: None, ".github/workflows/tests.yml": BASE[CI]}, False),
        ({"testdata/a.txt": None, "testdata/b.txt": "a"}, False),
        ({"testdata/a.txt": "b"}, False),
        ({"packages/new/package.json": '{"jest": {}, "scripts": {"test": "jest"}}'}, False),
    ],
)
def test_a_file_that_comes_or_goes(change, is_suspect):
    assert suspected(BASE, change, "npm test") == (set(change) if is_suspect else set())


@pytest.mark.parametrize(
    ("gate", "path", "check", "dependency"),
    [
        ("pytest", "pyproject.toml", "-q", '["a"]'),
        ("tox", "tox.ini", "pytest", "deps = a"),
        ("make test", "Makefile", "go test", "go doc"),
    ],
)
def test_undoing_a_suspect_keeps_the_rest_of_its_file(gate, path, check, dependency):
    newer = dependency.replace("a", "b").replace("doc", "vet")
    text = BASE[path].replace(check, "true", 1).replace(dependency, newer).replace("\n", "\r\n")
    undone = read(BASE, {path: text}, gate).suspects_undone[path].text
    assert "true" not in undone
    assert check in undone
    assert newer in undone
