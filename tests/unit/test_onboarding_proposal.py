"""The recipe that `opsee init` proposes from a repository's own files."""

import json
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from cli.main import opsee
from foreman.model.recipe.recipe import read_recipe
from foreman.onboarding.write import write_recipe

RECIPE, WORKFLOW = ".opsee/config.yaml", ".github/workflows/ci.yml"
PIP = "python3 -m venv .venv && echo '*' > .venv/.gitignore && .venv/bin/pip install"
ACTIVE = ". .venv/bin/activate &&"
SECRET = {"env": {"API_KEY": "${{ secrets.API_KEY }}"}}


@pytest.fixture
def proposed(tmp_path):
    def propose(files, **given):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        [result] = write_recipe(tmp_path, given)
        propose.said = result.reason
        if result.status == "skipped":
            return {}
        found = read_recipe({RECIPE: (tmp_path / RECIPE).read_bytes()}, ())
        gates = {
            it.name: it.command if it.directory == "." else (it.directory, it.command)
            for it in found.gates
        }
        others = {"install": found.install, "start": found.start, "env": found.env}
        return gates | {name: it for name, it in others.items() if it}

    return propose


def job(*steps, **settings):
    return {"steps": [{"run": it} if isinstance(it, str) else it for it in steps], **settings}


def workflow(*steps, on="pull_request", **jobs):
    return yaml.safe_dump({"on": on, "jobs": jobs or {"test": job(*steps)}}, sort_keys=False)


def package(**scripts):
    return json.dumps({"scripts": scripts})


def gates(found):
    return {name: it for name, it in found.items() if name not in ("install", "start", "env")}


WITHOUT_CI = {
    "vite": (
        {
            "package.json": json.dumps(
                {"scripts": {"dev": "vite", "test": "vitest"}, "devDependencies": ["typescript"]}
            ),
            "package-lock.json": "",
            "tsconfig.json": "",
        },
        {
            "install": "npm ci",
            "test": "npm run test",
            "typecheck": "npx --no-install tsc --noEmit",
            "start": "npm run dev -- --port {port} --strictPort",
        },
    ),
    "a library whose dev script watches its tests": (
        {"package.json": package(dev="vitest --ui", test="vitest --ui"), "pnpm-lock.yaml": ""},
        {"install": "pnpm install --frozen-lockfile", "test": "pnpm exec vitest"},
    ),
    "a plain server": (
        {"package.json": package(start="node a.js", test="node t.js"), "a.js": "process.env.PORT"},
        {
            "install": "npm install --no-package-lock",
            "test": "npm run test",
            "start": "npm run start",
        },
    ),
    "no tests yet": ({"package.json": package(test='echo "no test specified" && exit 1')}, {}),
    "flask": (
        {
            "pyproject.toml": "[project.optional-dependencies]\ndev = ['pytest']\n[tool.ruff]",
            "app.py": "site = Flask(__name__)",
        },
        {
            "install": f"{PIP} -e '.[dev]' pytest ruff",
            "test": f"{ACTIVE} python -m pytest",
            "lint": f"{ACTIVE} ruff check .",
            "start": ".venv/bin/flask --app app:site run --port {port}",
        },
    ),
    "requirement files": (
        dict.fromkeys(("requirements/test.txt", "dev-requirements.txt", "tests/a.py"), "")
        | dict.fromkeys(("requirements.txt", "requirements-docs.txt"), ""),
        {
            "install": f"{PIP} -r requirements.txt -r dev-requirements.txt"
            " -r requirements/test.txt pytest",
            "test": f"{ACTIVE} python -m pytest",
        },
    ),
    "uv": (
        {"pyproject.toml": "[dependency-groups]\ntyping = ['mypy']", "uv.lock": 'name = "mypy"'},
        {"install": "uv sync --frozen --group typing", "typecheck": "uv run --no-sync mypy ."},
    ),
    "poetry and make": (
        {
            "pyproject.toml": "[tool.poetry.group.test]\noptional = true",
            "poetry.lock": 'name = "pytest"',
            "Makefile": "RUN = pytest\ntest:\n\t@$(RUN) tests\n",
        },
        {
            "install": "poetry install --with test",
            "test": "poetry run make test",
            "env": {"POETRY_VIRTUALENVS_IN_PROJECT": "true"},
        },
    ),
    "go and make": (
        {"go.mod": "", "Makefile": "lint := x\r\nall test: a\r\n\tx\r\ninstall:\r\n\tcp a /bin"},
        {
            "install": "go mod download",
            "test": "make test",
            "lint": "go vet ./...",
            "typecheck": "go build -o /dev/null ./...",
        },
    ),
    "rust and yarn": (
        {"Cargo.toml": "", "package.json": package(lint="x"), "yarn.lock": ""},
        {
            "install": "yarn install --frozen-lockfile && cargo fetch",
            "test": "cargo test --workspace",
            "lint": "yarn run lint && cargo clippy --workspace -- -D warnings",
            "typecheck": "cargo check --workspace",
        },
    ),
    "maven": (
        {"pom.xml": "", "mvnw": ""},
        {"install": "./mvnw -B --fail-never dependency:go-offline", "test": "./mvnw -B verify"},
    ),
    "maven that signs": (
        {"pom.xml": "maven-gpg-plugin"},
        {
            "install": "mvn -B --fail-never dependency:go-offline",
            "test": "mvn -B verify -Dgpg.skip",
        },
    ),
    "a library whose start script serves its docs": (
        {"package.json": package(start="cd site && yarn start", test="jest"), "yarn.lock": ""}
        | {"site/package.json": package(start="docusaurus start"), "site/yarn.lock": ""},
        {"install": "yarn install --frozen-lockfile", "test": "yarn run test"},
    ),
    "django with vite for its assets": (
        {"package.json": package(dev="vite"), "package-lock.json": ""}
        | {"manage.py": "", "requirements.txt": ""},
        {
            "install": f"{PIP} -r requirements.txt && npm ci",
            "test": f"{ACTIVE} python manage.py test",
            "start": ".venv/bin/python manage.py runserver --noreload {port}",
        },
    ),
    "gradle": (
        {"build.gradle.kts": "spring-boot-starter-web", "gradlew": ""},
        {
            "install": "./gradlew --no-daemon dependencies",
            "test": "./gradlew --no-daemon check",
            "start": "./gradlew --no-daemon bootRun --args=--server.port={port}",
        },
    ),
    "rails": (
        dict.fromkeys(("Gemfile", "bin/rails", "config/application.rb", "db/schema.rb"), "")
        | {"test/a.rb": "", ".rubocop.yml": ""},
        {
            "install": "bundle install",
            "test": "bin/rails db:test:prepare && bin/rails test",
            "lint": "bundle exec rubocop",
            "start": "bin/rails db:prepare && bin/rails server -p {port}",
            "env": {"BUNDLE_PATH": "vendor/bundle"},
        },
    ),
    "projects one folder down": (
        {"api/pom.xml": "", "my web/package.json": package(test="jest"), "docs/Gemfile": ""},
        {
            "install": "(cd api && mvn -B --fail-never dependency:go-offline)"
            " && (cd 'my web' && npm install --no-package-lock)",
            "test-api": ("api", "mvn -B verify"),
            "test-my-web": ("my web", "npm run test"),
        },
    ),
}


@pytest.mark.parametrize("case", WITHOUT_CI)
def test_without_ci_the_recipe_comes_from_the_manifests(proposed, case):
    files, expected = WITHOUT_CI[case]
    assert proposed(files) == expected


@pytest.mark.parametrize("name", [WORKFLOW, ".gitea/workflows/Tests.YAML"])
@pytest.mark.parametrize("saved", [str, lambda it: "\ufeff" + it.replace("\n", "\r\n")])
def test_the_gates_and_their_requirements_are_those_of_ci(proposed, name, saved):
    steps = (
        "python -m pip install -U pip\npip install -r ci/pins.txt '.[fast]' \\\n  pytest-cov",
        {"run": "python -m pytest -m 'not slow' | tee log # all", "env": {"MODE": "a b"}},
        "black . && mypy src",
        "twine upload dist/*",
    )
    manifest = "[project.optional-dependencies]\nfast = []\ndev = []\n[tool.ruff]"
    files = {name: workflow(*steps), "pyproject.toml": manifest, "ci/pins.txt": ""}
    assert proposed({path: saved(text) for path, text in files.items()}) == {
        "install": f"{PIP} -r ci/pins.txt -e '.[fast]' pytest-cov black mypy pytest",
        "test": f"{ACTIVE} MODE='a b' python -m pytest -m 'not slow'",
        "lint": f"{ACTIVE} black --check .",
        "typecheck": f"{ACTIVE} mypy src",
    }
    assert proposed.said == f"from {name}"


@pytest.mark.parametrize(
    ("step", "wanted"),
    [
        ("pip install -Ur ci.txt", "-r ci.txt"),
        ("pip install --requirement=ci.txt -c pins.txt", "-r ci.txt -c pins.txt"),
        ("pip install --upgrade-strategy=eager -rci.txt", "-r ci.txt"),
        ("if [ -f ci.txt ]; then pip install -r ci.txt; fi", "-r ci.txt"),
        ('if [ "$OS" = Windows ]; then pip install -r ci.txt; fi', "-r requirements.txt"),
    ],
)
def test_requirement_files_are_found_however_ci_names_them(proposed, step, wanted):
    files = dict.fromkeys(("requirements.txt", "ci.txt", "pins.txt"), "")
    found = proposed(files | {WORKFLOW: workflow(step, "pytest")})
    assert found["install"] == f"{PIP} {wanted} pytest"


def test_poetry_installs_the_extras_of_ci_and_runs_make_in_its_environment(proposed):
    found = proposed(
        {
            "pyproject.toml": "[tool.poetry.extras]\na = []\nb = []\nc = []",
            "poetry.lock": 'name = "pytest"',
            "Makefile": "test:\n\tpytest",
            WORKFLOW: workflow('poetry install --extras "a b"', "source $VENV\nmake test"),
        }
    )
    assert found["install"] == "poetry install --extras a --extras b"
    assert found["test"] == "poetry run make test"


RAILS = dict.fromkeys(("Gemfile", "bin/rails", "config/application.rb"), "")
CLIPPY = {"uses": "actions-rs/clippy-check@v1", "with": {"args": "--tests"}}
GRADLE = {"uses": "gradle/gradle-build-action@v2", "with": {"arguments": "build"}}


@pytest.mark.parametrize(
    ("files", "step", "gate"),
    [
        ({"Cargo.toml": ""}, "cargo nextest run --all", "cargo nextest run --all"),
        ({"Cargo.toml": ""}, CLIPPY, "cargo clippy --tests -- -D warnings"),
        ({"Cargo.toml": '[lints.clippy]\nall = "deny"'}, "cargo clippy", "cargo clippy"),
        (
            {"Cargo.toml": '[lints.rust]\nunsafe_code = "deny"'},
            "cargo clippy",
            "cargo clippy -- -D warnings",
        ),
        ({"build.gradle": ""}, GRADLE, "./gradlew build"),
        (RAILS, "bin/rails db:test:prepare test test:system", "bin/rails db:test:prepare test"),
        ({"setup.py": ""}, "coverage run tests/runtests.py", f"{ACTIVE} python tests/runtests.py"),
        ({"tox.ini": "[testenv]\ncommands = stestr run {posargs}"}, "tox", f"{ACTIVE} stestr run"),
        (
            {"setup.py": "", ".flake8": "[flake8]\nextend-exclude =\n  gen,\n  *_pb2.py"},
            "flake8",
            f"{ACTIVE} flake8 --extend-exclude 'gen,*_pb2.py,.venv'",
        ),
        (
            {"package.json": package(build="rollup -c", test="jest")},
            "npm run build --if-present\nnpm test",
            "npm run build --if-present && npm test",
        ),
        ({"package.json": package(lint="xo"), "pnpm-lock.yaml": ""}, "nr lint", "pnpm run lint"),
        ({"package.json": package(test="jest")}, "nr test --ci", "npm run test -- --ci"),
        (
            {"package.json": package(test="vitest --browser.enabled=false")},
            "npm test",
            "npm test",
        ),
    ],
)
def test_a_step_of_ci_becomes_a_gate(proposed, files, step, gate):
    assert gate in gates(proposed(files | {WORKFLOW: workflow(step)})).values()


def test_it_says_when_the_tests_are_not_those_of_ci(proposed):
    unread = job("just test", services={"postgres": {}})
    assert gates(proposed({"go.mod": "", WORKFLOW: workflow(unit=unread)})) == {
        "test": "go test ./..."  # and no linter, since CI may run none
    }
    assert proposed.said == (
        "CI has no test command that can be copied: check the test Gate. "
        "CI's tests have postgres: start that in `setup`. No Gate comes from these jobs of CI: unit"
    )


def test_it_names_the_jobs_that_it_could_not_use(proposed):
    ci = workflow(test=job("go test ./..."), race=job("go test -race ./..."), style=job("just fmt"))
    proposed({"go.mod": "", WORKFLOW: ci, ".github/workflows/docs.yml": workflow("hugo")})
    assert proposed.said == f"from {WORKFLOW}. No Gate comes from these jobs of CI: style"


def test_a_workflow_that_checks_nothing_leaves_the_usual_linters(proposed):
    found = proposed({"go.mod": "", ".github/workflows/docs.yml": workflow("hugo")})
    assert found["lint"] == "go vet ./..."


@pytest.mark.parametrize(
    ("matrix", "gate"),
    [
        ({"java": [17]}, "mvn test -Djava=17"),
        ({"java": [17, 21]}, "mvn -B verify"),
        ({"java": [17], "include": [{"java": 21}]}, "mvn -B verify"),
    ],
)
def test_a_matrix_with_one_value_is_filled_in(proposed, matrix, gate):
    steps = job("mvn test -Djava=${{ matrix.java }}", strategy={"matrix": matrix})
    assert proposed({"pom.xml": "", WORKFLOW: workflow(test=steps)})["test"] == gate


TOX_INI = """
[tox]
envlist = py{311,312}-{new,old}, style
[testenv]
deps =
    -r{toxinidir}/needs.txt
    new: attrs>=23  # why
    old: attrs<23
extras = fast
setenv = TZ = UTC
commands = {envpython} -m pytest --basetemp={envtmpdir} {posargs:tests}
[testenv:style]
deps = pre-commit
commands = pre-commit run --all-files
[testenv:publish]
deps = flit
commands = mypy
"""
HOOKS = "repos:\n- {rev: v0.9.1, hooks: [{id: ruff, args: [--fix]}, {id: black, files: src}]}"


def test_tox_and_pre_commit_become_the_commands_that_they_run(proposed):
    manifest = "[project.optional-dependencies]\nfast = []\n[tool.ruff]\nfix = true"
    files = {"tox.ini": TOX_INI, ".pre-commit-config.yaml": HOOKS, "needs.txt": ""}
    assert proposed(files | {WORKFLOW: workflow("tox"), "pyproject.toml": manifest}) == {
        "install": f"{PIP} -r needs.txt -e '.[fast]' 'attrs>=23' pytest"
        " && .venv/bin/pip install ruff==0.9.1",
        "test": f"{ACTIVE} TZ=UTC python -m pytest tests",
        "lint": f"{ACTIVE} TZ=UTC ruff check --no-fix .",
    }


def test_tox_is_also_read_from_pyproject(proposed):
    manifest = """
        [dependency-groups]
        unit = ["pytest"]
        [tool.tox.env_run_base]
        dependency_groups = ["unit"]
        commands = [["pytest", "-k", "a or b", {replace = "posargs", default = ["tests"]}]]
    """
    files = {"pyproject.toml": manifest, "uv.lock": 'name = "pytest"'}
    assert proposed(files | {WORKFLOW: workflow("uv run tox -e ${{ matrix.env }}")}) == {
        "install": "uv sync --frozen --group unit",
        "test": "uv run --no-sync pytest -k 'a or b' tests",
    }


PIPELINE = """
include: [{local: /ci/lint.yml}, {template: Security/SAST.gitlab-ci.yml}]
variables: {PACKAGES: ./pkg/...}
.go:
  services: [{name: "library/postgres:17"}]
  before_script: [cd api]
.steps: {script: [go test -race $PACKAGES]}
nightly: {extends: .go, script: go test -tags slow ./..., rules: [{if: $CI_COMMIT_TAG}]}
by hand: {extends: .go, script: go test -tags cloud ./..., when: manual}
advice: {extends: .go, script: staticcheck ./..., allow_failure: true}
live: {extends: .go, script: go test ./live, environment: production}
unit:
  extends: .go
  script:
    - !reference [.steps, script]
"""


def test_gitlabs_pipeline_is_read_with_what_it_extends_and_includes(proposed):
    included = "vet: {extends: .go, script: [go vet ./...]}"
    assert proposed({".gitlab-ci.yml": PIPELINE, "ci/lint.yml": included, "api/go.mod": ""}) == {
        "install": "(cd api && go mod download)",
        "test-api": ("api", "go test -race ./pkg/..."),
        "lint-api": ("api", "go vet ./..."),
    }
    assert "CI's tests have postgres: start that in `setup`" in proposed.said


@pytest.mark.parametrize(
    ("script", "gate"),
    [
        ("eslint . && tsc", "npm run lint"),
        ("eslint . || exit 1", "npm run lint"),
        ("eslint . --fix", "npx --no-install eslint ."),
        ("prettier --write src", "npx --no-install prettier --check src"),
        ("biome check --write --unsafe .", "npx --no-install biome check ."),
        ("vue-cli-service lint", "npx --no-install vue-cli-service lint --no-fix"),
        ("eslint .; echo done", "npx --no-install eslint ."),
        ("eslint . | tee log", "npx --no-install eslint ."),
        ("eslint . && git push", "npx --no-install eslint ."),
        ("eslint . && npm run ship", "npx --no-install eslint ."),
        ("eslint . && node scripts/deploy.js", "npx --no-install eslint ."),
        ("run-s ship", None),
        ("eslint . || true", None),
        ("echo later", None),
        ("biome lint --changed", None),
        ("own-linter --fix", None),
        ("own-linter --token $API_TOKEN", None),
        ("npm run lint", None),
    ],
)
def test_a_gate_can_fail_and_changes_nothing(proposed, script, gate):
    files = {"package.json": package(lint=script, ship="npm publish")}
    assert proposed(files | {WORKFLOW: workflow("npm run lint")}).get("lint") == gate


@pytest.mark.parametrize(
    ("manifest", "rule", "gate"),
    [
        ("Cargo.toml", "cargo clippy -- -Dwarnings", "make lint"),
        ("Cargo.toml", "cargo clippy --all-targets", "cargo clippy --all-targets -- -D warnings"),
        ("Cargo.toml", "cargo fmt --all", "cargo fmt --check --all"),
        ("go.mod", "gofmt -s -w .", 'test -z "$(gofmt -l -s .)"'),
        ("go.mod", "-staticcheck ./...", "go vet ./..."),
        ("go.mod", "go mod tidy\n\tstaticcheck ./...", "staticcheck ./..."),
        ("Gemfile", "bundle exec rubocop -A", "bundle exec rubocop"),
        ("setup.py", "venv/bin/pylint a", f"{ACTIVE} pylint a"),
        ("setup.py", "pylint --exit-zero a\n\tisort a", f"{ACTIVE} isort --check a"),
    ],
)
def test_so_does_one_from_a_makefile(proposed, manifest, rule, gate):
    assert proposed({manifest: "", "Makefile": f"lint:\n\t{rule}\n"})["lint"] == gate


@pytest.mark.parametrize(
    "other",
    [
        job("mvn verify deploy"),
        job("mvn verify sonar:sonar"),
        job("mvn package -DskipTests"),
        job("mvn package -D maven.test.skip=true"),
        job("mvn test -Pa || echo failed"),
        job({"run": "mvn test -Pa", "continue-on-error": True}),
        job({"run": "mvn test -Pa", "if": "startsWith(github.ref, 'refs/tags/')"}),
        job({"run": "mvn test -Pa", **SECRET}),
        job({"run": "mvn test -Pa", "working-directory": "../elsewhere"}),
        job("cat <<EOF\nmvn test -Pa\nEOF"),
        job("mvn test -Pa", **SECRET),
        job("mvn test -Pa", environment="production"),
        job("mvn test -Pa", **{"runs-on": "windows-latest"}),
        job({"uses": "actions/checkout@v4", "with": {"repository": "a/b"}}, "mvn test -Pa"),
    ],
)
def test_a_step_that_is_no_check_of_a_change_is_passed_over(proposed, other):
    files = {"pom.xml": "", WORKFLOW: workflow(test=other, plain=job("mvn test"))}
    assert gates(proposed(files)) == {"test": "mvn test"}


@pytest.mark.parametrize("on", ["release", {"push": {"tags": ["v*"]}}, ["schedule"]])
def test_so_is_a_workflow_that_no_change_starts(proposed, on):
    files = {"pom.xml": "", WORKFLOW: workflow("mvn test -Pa", on=on)}
    assert gates(proposed(files)) == {"test": "mvn -B verify"}


@pytest.mark.parametrize("step", ["npm test", "jest ${{ matrix.shard }}"])
def test_a_check_that_needs_a_secret_does_not_come_back_from_the_manifest(proposed, step):
    files = {"package.json": package(test="jest", lint="xo")}
    found = proposed(files | {WORKFLOW: workflow({"run": step, **SECRET}, "npm run lint")})
    assert gates(found) == {"lint": "npm run lint"}
    assert proposed.said == f"from {WORKFLOW}. `{step}` is left out: CI gives it a secret"


def test_a_part_of_the_tests_never_stands_for_the_whole(proposed):
    sharded, part = job("go test ${{ matrix.shard }}"), job("go test -run Smoke ./...")
    found = proposed({"go.mod": "", WORKFLOW: workflow(smoke=part, test=sharded)})
    assert gates(found) == {"test": "go test ./..."}


@pytest.mark.parametrize(
    "main", ["vitest ${{ matrix.shard }}", "vitest --browser", "vitest --project='browser (a)'"]
)
def test_nor_does_a_part_that_follows_tests_which_cannot_be_copied(proposed, main):
    files = {"package.json": package(test="vitest --project unit")}
    found = proposed(files | {WORKFLOW: workflow(main, "vitest --project exports")})
    assert gates(found) == {"test": "npm run test"}


def test_a_matrix_of_scripts_and_the_build_that_they_need(proposed):
    matrix = {"strategy": {"matrix": {"script": ["lint", "test"]}}}
    steps = job("pnpm install", "pnpm build", "pnpm run ${{ matrix.script }}", **matrix)
    files = {"package.json": package(build="rollup -c", test="ava", lint="xo")}
    locks = {"pnpm-lock.yaml": "", "bun.lock": ""}
    assert proposed(files | locks | {WORKFLOW: workflow(test=steps)}) == {
        "install": "pnpm install --frozen-lockfile",
        "test": "pnpm build && pnpm run test",
        "lint": "pnpm run lint",
    }


def test_a_flag_replaces_the_gates_of_its_kind_in_every_folder(proposed):
    files = {"web/package.json": package(test="jest", lint="xo")}
    found = proposed(files, test="make all")
    assert gates(found) == {"test": "make all", "lint-web": ("web", "npm run lint")}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (WORKFLOW, "on: push\n\tjobs:", "Indent with spaces"),
        ("package.json", "{,}", "line 1"),
        ("tox.ini", "deps = a", "no section headers"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(proposed, name, text, cause):
    assert proposed({name: text, "setup.py": "pytest"})["test"] == f"{ACTIVE} python -m pytest"
    assert proposed.said.startswith(f"{name} was not read: ")
    assert cause in proposed.said


def test_recipe_only_writes_one_file_and_starts_nothing(tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q", root := tmp_path / "shop"], check=True)
    (root / "go.mod").touch()
    monkeypatch.chdir(root)
    env = {"OPSEE_HOME": str(tmp_path / "home")}
    ran = CliRunner().invoke(opsee, ["init", "--recipe-only", "--json"], env=env)
    assert json.loads(ran.stdout) == {
        "project": None,
        "files": [{"path": RECIPE, "status": "created", "reason": None}],
    }
    assert {it.name for it in root.iterdir()} == {".git", "go.mod", ".opsee"}
    assert list(tmp_path.iterdir()) == [root]
