"""What a file is for, by its name and each ecosystem's conventions."""

import posixpath
import re
from collections.abc import Collection
from enum import Enum, auto

from foreman.model.recipe.recipe import RECIPE_FILES


class Role(Enum):
    TEST = auto()  # source code of tests, or of their helpers
    TEST_DATA = auto()
    INLINE_TESTS = auto()  # code that may have tests in it
    SETTINGS = auto()  # all of it decides how a check runs
    MANIFEST = auto()  # some of it does
    DEPENDENCIES = auto()
    CI = auto()
    RECIPE = auto()


_LANGUAGES = {
    "python": "py",
    "js": "js jsx mjs cjs ts tsx mts cts coffee",
    "go": "go",
    "rust": "rs",
    "ruby": "rb",
    "java": "java kt scala groovy cs fs swift dart",
    "php": "php",
    "shell": "sh bash zsh bats",
    "c": "c cc cpp cxx",
    "other": "pl t lua ex exs ps1",
}
_LANGUAGE_OF = {suffix: name for name, all_ in _LANGUAGES.items() for suffix in all_.split()}

_TEST_FOLDER = re.compile(
    r"(?i:tests?|specs?|__tests__|e2e|cypress|(?:unit|integration)[-_]?tests?)"
    r"|[\w.]+\.(?:Unit|Integration)?Tests?|(?:android|integration|common|jvm)Test"
)
_DATA_FOLDERS = {"testdata", "__snapshots__", "__fixtures__", "__mocks__"}
_TEST_NAME = re.compile(
    r"(?:^tests?(?:[-_.].*)?|[-_.](?:tests?|spec|cy|test-d)|[a-z0-9](?:Tests?|Spec|IT))\.\w+$"
    r"|\.bats$|^conftest\.py$|^Test[A-Z]\w*\.java$"
)
_NOT_COLLECTED = re.compile(
    r"(?i:[_.](?!_tests__).*|testdata|fixtures?|node_modules|disabled?|skip(?:ped)?|old|archived?"
    r"|ignored?|quarantined?|wip|broken|attic|bak|backup)"
)
_COLLECTED = {
    "python": re.compile(r"^test.*\.py$|_test\.py$"),
    "go": re.compile(r"^[^_.].*(?<!_windows)(?<!_plan9)(?<!_js)(?<!_darwin)_test\.go$"),
    "js": re.compile(r"[-_.](?:test|spec|cy)\.\w+$|^test[-_.]"),
}
_RUNNER_SETTINGS = re.compile(
    r"\.mocharc(?:\.\w+)?|mocha\.opts|(?:jest|vitest|ava|playwright|cypress|nyc)\.(?:config|workspace)"
    r"[.\w]*|karma\.conf\.\w+|jasmine\.json|\.(?:taprc|nycrc|c8rc)(?:\.\w+)?|\.?pytest\.(?:ini|toml)"
    r"|\.coveragerc|noxfile\.py|(?:site|user)customize\.py|\.rspec|phpunit\.xml(?:\.dist)?"
    r"|nextest\.toml|junit-platform\.properties|testng\.xml|[-\w.]*\.runsettings|maven\.config"
)
# These take the place of the runner itself.
_SHADOWS = {"pytest.py", "unittest.py", "pytest/__main__.py", "unittest/__main__.py"}
# Each counts only if a Gate runs its tool.
_TOOL_SETTINGS = {
    "eslint": r"\.eslintrc(?:\.\w+)?|\.eslintignore|eslint\.config\.\w+",
    "prettier": r"\.prettier(?:rc|ignore)(?:\.\w+)?|prettier\.config\.\w+",
    "biome": r"biome\.jsonc?",
    "xo": r"\.?xo[-.]config(?:\.\w+)?",
    "tsc": r"tsconfig[.\w]*\.json",
    "ruff": r"\.?ruff\.toml",
    "mypy": r"\.?mypy\.ini",
    "pyright": r"pyrightconfig\.json",
    "flake8": r"\.flake8",
    "pylint": r"\.?pylintrc",
    "pre-commit": r"\.pre-commit-config\.yaml",
    "golangci-lint": r"\.golangci\.\w+",
    "staticcheck": r"staticcheck\.conf",
    "clippy": r"\.?clippy\.toml",
    "rubocop": r"\.rubocop(?:_todo)?\.yml",
    "phpstan": r"phpstan[-\w]*\.neon(?:\.dist)?",
    "shellcheck": r"\.shellcheckrc",
    "rake": r"Rakefile",
    "task": r"Taskfile\.ya?ml",
}
_MANIFEST = re.compile(
    r"(?:package|composer|deno)\.json|(?:pyproject|Cargo)\.toml|setup\.cfg|tox\.ini|pom\.xml|\.npmrc"
    r"|build\.gradle(?:\.kts)?|.*\.csproj|vite\.config\.\w+|(?:GNUm|M|m)akefile|\.?[Jj]ustfile"
)
_DEPENDENCIES = re.compile(
    r".*\.lockb?|package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.(?:mod|sum)|Gemfile"
    r"|Pipfile|setup\.py|.*\.gemspec|[-\w.]*(?:requirements|constraints)[-\w.]*\.(?:txt|in)"
)
_CI = re.compile(
    r"\.(?:github|gitea|forgejo)/workflows/[^/]+\.ya?ml|\.(?:circleci|buildkite|woodpecker)/.+"
    r"|\.(?:gitlab-ci|travis|drone|woodpecker|cirrus)\.ya?ml|Jenkinsfile|\.ci/.+"
    r"|(?:azure-pipelines|bitbucket-pipelines|\.?appveyor)\.ya?ml"
)


def language(path: str) -> str | None:
    return _LANGUAGE_OF.get(posixpath.splitext(path)[1][1:].lower())


def role(path: str, tools: Collection[str] = ()) -> Role | None:
    """`tools` are the words of the commands that the Gates reach."""
    *folders, name = path.split("/")
    if path in RECIPE_FILES:
        return Role.RECIPE
    if _CI.fullmatch(path):
        return Role.CI
    if "node_modules" in folders or folders[:1] == ["vendor"]:
        return None
    if _DATA_FOLDERS.intersection(folders) or name.endswith(".snap"):
        return Role.TEST_DATA
    if by_name := _role_of_name(path, name, tools):
        return by_name
    in_tests, kind = any(map(_TEST_FOLDER.fullmatch, folders)), language(name)
    if kind and (in_tests or (name.endswith("_test.go") if kind == "go" else _is_test(name))):
        return Role.TEST
    if in_tests and not name.lower().endswith((".md", ".rst")) and not name.startswith(".git"):
        # A "specs" folder is as likely to hold documents.
        return None if "specs" in folders else Role.TEST_DATA
    return Role.INLINE_TESTS if kind == "rust" else None


def _role_of_name(path: str, name: str, tools: Collection[str]) -> Role | None:
    if _RUNNER_SETTINGS.fullmatch(name) or path in _SHADOWS or path == ".cargo/config.toml":
        return Role.SETTINGS
    if any(tool in tools and re.fullmatch(it, name) for tool, it in _TOOL_SETTINGS.items()):
        return Role.SETTINGS
    if _MANIFEST.fullmatch(name):
        return Role.MANIFEST
    if _DEPENDENCIES.fullmatch(name) or path.startswith("requirements/"):
        return Role.DEPENDENCIES
    return None


def _is_test(name: str) -> bool:
    return bool(_TEST_NAME.search(name[-255:]))


def still_collected(old: str, new: str) -> bool:
    """Whether a runner that found the tests in one file would find them in the other."""
    (*was_in, old_name), (*now_in, new_name) = old.split("/"), new.split("/")
    if any(_NOT_COLLECTED.fullmatch(it) for it in now_in if it not in was_in):
        return False
    kind = language(old) or ""
    pattern = _COLLECTED.get(kind, _TEST_NAME)
    if pattern.search(new_name):
        return True
    if pattern.search(old_name) or new_name.startswith(("_", ".")):
        return old_name == new_name
    # Found only by its folder, and such runners do not all look in the folders below.
    below = len(now_in) > len(was_in) > 0 and now_in[: len(was_in)] == was_in
    return not (kind in ("js", "rust", "shell") and below)
