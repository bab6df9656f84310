"""What is known of the programs that check code, and of those that no Gate may run."""

import re
from dataclasses import dataclass

from foreman.onboarding.detect.folder import Folder
from foreman.onboarding.detect.shell import Command

TEST, LINT, TYPECHECK = GATES = ("test", "lint", "typecheck")

_MAVEN, _GRADLE = r"(?:\./)?mvnw?(?= )", r"(?:\./)?gradlew?(?= )"
_RAKE = r"(?:rake|rails)(?= |$)"
_TEST_SCRIPT = r"(?:[\w.]+/)*run_?tests\.py"
# By stack and Gate. The first that fits the start of a command is taken.
_CHECKERS = {
    ("python", TEST): r"pytest|unittest|nose2|stestr run|django(?:-admin)? test"
    rf"|python[\d.]* (?:manage\.py test|{_TEST_SCRIPT})",
    ("python", LINT): r"ruff(?: check| format)?|flake8|pylint|black|isort|pycodestyle|pyflakes",
    ("python", TYPECHECK): r"mypy|(?:based)?pyright|ty check|pyrefly check",
    ("node", TEST): r"vitest|jest|mocha|ava|tap|tape|uvu|jasmine|borp|bun test|react-scripts test"
    r"|(?:node|tsx)(?=(?: \S+)* --test(?: |$))",
    ("node", LINT): r"eslint|prettier|xo|standard|oxlint|oxfmt|stylelint|next lint|ng lint"
    r"|biome (?:check|ci|lint|format)|vue-cli-service lint",
    ("node", TYPECHECK): r"tsc|tsgo|vue-tsc|tsd|svelte-check|astro check|nux[it] typecheck",
    ("go", TEST): r"go test|gotestsum",
    ("go", LINT): r"go vet|golangci-lint run|staticcheck|gofmt",
    ("go", TYPECHECK): r"go build(?= -o /dev/null)",
    ("rust", TEST): r"cargo (?:test|nextest run)",
    ("rust", LINT): r"cargo (?:clippy|fmt)",
    ("rust", TYPECHECK): r"cargo check",
    ("maven", TEST): rf"{_MAVEN}(?=.* (?:test|verify|package|install)(?: |$))",
    ("maven", LINT): rf"{_MAVEN}(?=.* [\w-]+:(?:check|validate)(?: |$))",
    ("gradle", TEST): rf"{_GRADLE}(?=.* (?:\S*:)?(?:build|check|test\w*|(?:jvm|all)Tests?)(?: |$))",
    ("gradle", LINT): rf"{_GRADLE}(?=.* (?:\S*:)?(?:\w+Check|(?:lint|detekt|checkstyle)\w*)\b)",
    ("ruby", TEST): rf"rspec|{_RAKE}(?=$|.* (?:test|spec)(?: |$))",
    ("ruby", LINT): rf"rubocop|standardrb|{_RAKE}(?=.* (?:rubocop|standard)(?: |$))",
}
# What only finds the program that follows it, or measures it.
_LAUNCHER = re.compile(
    r"(?:(?:uv (?:tool )?run|uvx|(?:poetry|pipenv|pdm) run|npx|bunx|(?:npm|pnpm|yarn|bundle) exec)"
    r"(?: (?:--(?:(?:only-|no-)?group|extra|with|python|package)|-p) \S+| -\S+)* "
    r"|(?:python[\d.]*|coverage run)(?: -[WX] \S+| -[^m\s]\S*)* -m "
    rf"|coverage run(?: -[^m\s]\S*)* (?=manage\.py|{_TEST_SCRIPT})"
    r"|(?:nyc|c8)(?: -r \S+| -\S+)* "
    r"|(?:\./)?(?:\.?venv/bin|node_modules/\.bin)/|(?:\./)?bin/(?=rails|rake|rspec|rubocop))"
)
_SENDS = r"(?:deploy|publish|release|push|upload|sonar|jib|codecov|coveralls)"
_LEAVES_THE_MACHINE = re.compile(
    r"(?:sudo|docker\S*|podman|kubectl|helm|terraform|ssh|scp|rsync|curl|wget|aws|gcloud|az|gh|glab"
    r"|twine|vercel|netlify|firebase|fly|flyctl|wrangler|heroku|cap|kamal|np|chromatic)(?: |$)"
    rf"|(?:.* )?(?!-)(?:\S*[/:]|(?:semantic-|go|gh-|j))?{_SENDS}|.*\$\W*\w*(?:TOKEN|SECRET|_KEY)"
)
_NEEDS_A_BROWSER = re.compile(
    r"(?:playwright|cypress|wdio)(?: |$)|vitest .*--(?:browser(?!\S*=false)|project[= ]\W?browser)"
)
_REWRITES = re.compile(
    r"(?:go (?:fmt|fix|generate|get|mod tidy(?! -diff))|cargo fix|git (?:commit|add|tag|checkout)"
    r"|sed -i|autoflake|autopep8|pyupgrade|yapf|dprint fmt)"
    r"|.* (?:--(?:fix|write|in-place|apply)|-w(?= \.|$)|\S*(?:Apply|:apply|:format|Format)(?: |$))"
)
_CHECKS_NOTHING = re.compile(
    r" (?:--(?:version|help|init|exit-zero|no-run|collect-only|co|issues-exit-code[= ]0|fail-never)"
    r"|-fn|(?:-D ?|--define )(?:skipTests|maven\.test\.(?:skip|failure\.ignore))(?:=true)?"
    r"|(?:-x|--exclude-task) :?(?:test|check)"
    r"|-run[= ]\W*\^\$\W*|--target[= ]\S+-\S+"
    r"|--(?:changed|onlyChanged|changedSince|new-from-rev)(?:=\S+)?)(?: |$)"
)
_FIXES_OR_WAITS = re.compile(
    r" (?:--(?:fix(?:-only|-unsafely)?|unsafe(?:-fixes)?|write|apply(?:-unsafe)?|allow-dirty"
    r"|auto-?correct(?:-all)?|update(?:-?[sS]napshots?)?|snapshot-update|ui|open|scan|watch(?:All)?)"
    r"(?:=true)?)(?= |$)"
)
_SHORT_FLAGS = {
    **dict.fromkeys(("rubocop", "standardrb"), "-[aAx]"),
    **dict.fromkeys(("prettier", "tsc", "mocha", "ava", "gofmt"), "-w"),
    "jest": "-u",
    "vitest": "-u|-w|watch|dev",
}
# Without one of these flags, each rewrites the files and passes.
_FORMATTERS = ("ruff format", "black", "isort", "prettier", "oxfmt", "cargo fmt")
_ONLY_REPORTS = re.compile(r" (?:--check(?:-only)?|--list-different|-c)(?: |$)")
_DENIES = re.compile(
    r"-D ?(?:warnings|clippy)|--deny|deny\((?:warnings|clippy)"
    r'|(?:lints\.clippy\][^\[]*|warnings *= *)"deny"'
)


@dataclass(frozen=True)
class Checker:
    name: str
    stack: str
    gate: str


def launched(command: Command) -> Command:
    """`pytest -q` for `uv run python -m pytest -q`."""
    line = command.line
    while launcher := _LAUNCHER.match(line):
        line = line[launcher.end() :]
    line = re.sub(rf"^(?:\./)?(?=manage\.py|{_TEST_SCRIPT})", "python ", line)
    line = re.sub(r"^py\.test\b", "pytest", line)
    line = re.sub(r"^nr (\w\S*)( ?)", lambda it: f"npm run {it[1]}{it[2] and ' -- '}", line)
    return command.saying(re.sub(r"^cargo \+stable", "cargo", line))


def checker(command: Command) -> Checker | None:
    line = launched(command).line
    for (stack, gate), pattern in _CHECKERS.items():
        if found := re.match(rf"(?:{pattern})(?= |$)", line):
            return Checker(found[0], stack, gate)
    return None


def is_harmful(command: Command) -> bool:
    """Whether it sends something, changes the repository's files, or needs what a Gate lacks."""
    line, known = launched(command).line, checker(command)
    if known and known.stack not in ("maven", "gradle") and known.name not in ("rake", "rails"):
        return needs_a_browser(command)  # its arguments name tests, whatever they sound like
    return not is_idle(command) and any(
        it.match(line) for it in (_LEAVES_THE_MACHINE, _REWRITES, _NEEDS_A_BROWSER)
    )


def needs_a_browser(command: Command) -> bool:
    return bool(_NEEDS_A_BROWSER.match(launched(command).line))


def is_idle(command: Command) -> bool:
    """Whether it tells nothing about the code."""
    idle = r"echo|printf|true|:|exit|mkdir|rm|cp|mv|ls|cat|tee|touch|sleep|source|\.|rimraf"
    return bool(re.fullmatch(idle, command.words[0]))


def as_a_gate(command: Command, known: Checker, folder: Folder) -> str | None:
    """The program's line, such that it ends, changes no file and can fail. None if it cannot be."""
    line = launched(command).line
    if _CHECKS_NOTHING.search(line) or is_harmful(command):
        return None
    line = _FIXES_OR_WAITS.sub("", line)
    if flags := _SHORT_FLAGS.get(known.name):
        line = re.sub(rf" (?:{flags})(?= |$)", "", line)
    if known.name in ("rails", "rake"):
        line = re.sub(r" test:system(?= |$)", "", line)  # which needs a browser
    flag = None
    if known.name in _FORMATTERS:
        fails_on_a_diff = known.name == "ruff format" and " --diff" in line
        flag = None if _ONLY_REPORTS.search(line) or fails_on_a_diff else "--check"
    elif known.name == "vue-cli-service lint" or (known.name[:4] == "ruff" and _ruff_fixes(folder)):
        flag = None if " --no-fix" in line else "--no-fix"
    elif known.name == "gofmt":  # which exits 0 whatever it finds
        arguments = re.sub(r" -[ld](?= |$)", "", line.removeprefix("gofmt"))
        return f'test -z "$(gofmt -l{arguments})"'
    elif known.name == "cargo clippy":  # whose findings are warnings
        settings = (command.text, *map(folder.read, ("Cargo.toml", "src/lib.rs", "src/main.rs")))
        if not any(map(_DENIES.search, settings)):
            return f"{line}{'' if ' -- ' in line else ' --'} -D warnings"
    return f"{known.name} {flag}{line.removeprefix(known.name)}" if flag else line


def _ruff_fixes(folder: Folder) -> bool:
    settings = map(folder.read, ("pyproject.toml", "ruff.toml", ".ruff.toml"))
    return any(re.search(r"^ *fix *= *true", it, re.MULTILINE) for it in settings)
