"""Real package managers in a sandbox, with the settings and credentials of the host's user."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support import certificates, sandboxes
from tests.support.fleet import plan
from tests.support.sandboxes import PRIVATE, WebServer, plant
from tests.support.tools import TOOLS, pinned_program, require, write_program

TOKEN = "made-up-registry-token-0123"
# All that a turn can read of its settings. Reversed, so that no redaction can hide a token.
LOOK = "(env; cat $HOME/.npmrc $HOME/.config/*/*.* $HOME/../*/npmrc $HOME/../*/netrc) | rev > seen"


@pytest.fixture
def registry(confined, monkeypatch):
    """At a private address, with a private authority, and only for those who have the token."""
    sandboxes.route_test_addresses()
    certificates.issue(tls := confined.user / "tls", "packages.corp", PRIVATE)
    sandboxes.name_test_addresses(monkeypatch, packages_corp=PRIVATE)
    with WebServer(PRIVATE, token=TOKEN, certificates=tls) as server:
        # Under Landlock a tool asks the machine's own name server, which is not ours to script.
        host = "packages.corp" if confined.level == "bubblewrap" else PRIVATE
        server.host, server.authority = f"{host}:{server.server_port}", tls / "ca.pem"
        yield server


def use(fleet, *programs):
    for program in programs:
        (fleet.scratch / "bin" / Path(program).name).symlink_to(program)


def run_recipe(fleet, origin, install, gate, agent="touch work", **files):
    recipe = {"commands": {"install": install}, "foreman": {"gates": {"test": gate}}}
    origin.commit({".opsee/config.json": json.dumps(recipe), **files})
    fleet.host()
    fleet.agent(agent)
    initiative, _ = fleet.work_through(origin, plan("a"))
    assert {it["exit_code"] for it in fleet.events(initiative, "install")} == {0}


def npm_package(registry, name):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        files = {"package.json": json.dumps({"name": name, "version": "1.0.0"}), "index.js": ""}
        for file, text in files.items():
            (entry := tarfile.TarInfo(f"package/{file}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    url = f"https://{registry.host}/npm/{name}/-/{name}-1.0.0.tgz"
    version = {"name": name, "version": "1.0.0", "dist": {"tarball": url}}
    about = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    registry.pages[f"/npm/{name}"] = json.dumps(about).encode()
    registry.pages[url.removeprefix(f"https://{registry.host}")] = packed.getvalue()
    return url


def python_package(registry):
    [wheel] = (TOOLS / "wheels").glob("six-*.whl")
    registry.pages["/pypi/simple/six/"] = (
        f'<a href="/pypi/files/{wheel.name}">{wheel.name}</a>'.encode()
    )
    registry.pages[f"/pypi/files/{wheel.name}"] = wheel.read_bytes()
    return f"https://me:{TOKEN}@{registry.host}/pypi/simple"


def test_npm_ci_from_a_private_registry(confined, origin, registry):
    require(shutil.which("npm"), "npm")
    use(confined, shutil.which("npm"))
    settings = (
        f"\ufeffregistry=https://{registry.host}/npm/\r\n//{registry.host}/npm/:_authToken=${{NPM_TOKEN}}\r\n"
        f"cafile={registry.authority}\r\ncache=~/elsewhere\r\naudit=false\r\nupdate-notifier=false\r\n"
    )
    plant(confined.user / ".npmrc", settings)
    confined.env["NPM_TOKEN"] = TOKEN
    root = {"name": "app", "dependencies": {"first": "1.0.0"}}
    first = {"version": "1.0.0", "resolved": npm_package(registry, "first")}
    lock = {"lockfileVersion": 3, "packages": {"": root, "node_modules/first": first}}
    second = npm_package(registry, "second")
    files = {"package.json": json.dumps(root), "package-lock.json": json.dumps(lock)}
    publish = f"curl -X PUT -d x --cacert ${{SSL_CERT_FILE:-{registry.authority}}} https://{registry.host}/npm/x"

    gate, agent = "node -e 'require(\"first\")'", f"npm install second; {publish}; {LOOK}"
    run_recipe(confined, origin, "npm ci", gate, agent, **files)

    assert (second in origin.show("ops-1", "package-lock.json")) == (confined.level == "bubblewrap")
    assert ("PUT", "/npm/x", "") in registry.requests
    assert registry.host[::-1] in (seen := origin.show("ops-1", "seen"))
    assert TOKEN[::-1] not in seen


def test_uv_sync_from_a_private_registry_with_its_own_python(confined, origin, registry):
    use(confined, pinned_program("uv"))
    index = f'[[index]]\nurl = "{python_package(registry)}"\ndefault = true\n'
    plant(confined.user / ".config/uv/uv.toml", f'python-preference = "only-managed"\n{index}')
    name = f"cpython-{sys.version.split()[0]}-linux-{os.uname().machine}-gnu"
    managed = confined.user / ".local/share/uv/python" / name
    (managed / "bin").mkdir(parents=True)
    shutil.copy(
        os.path.realpath(sys.executable), managed / "bin" / "python{}.{}".format(*sys.version_info)
    )
    (managed / "lib").symlink_to(Path(sys.base_prefix, "lib"))
    confined.env |= {
        "SSL_CERT_FILE": str(registry.authority),
        "OPSEE_SANDBOX_READ": sys.base_prefix,
    }
    project = '[project]\nname = "app"\nversion = "1"\ndependencies = ["six"]\n'

    gate = f"uv run --no-sync python -c 'import six' && grep {name} .venv/pyvenv.cfg"
    run_recipe(confined, origin, "uv sync", gate, LOOK, **{"pyproject.toml": project})

    assert TOKEN[::-1] not in origin.show("ops-1", "seen")


def test_pip_under_pyenv_with_no_virtual_environment(confined, origin, registry):
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    require((root / "shims/pip").exists(), "pyenv")
    settings = f"[global]\nindex-url = {python_package(registry)}\ncert = {registry.authority}\n"
    plant(confined.user / ".pip/pip.conf", f"{settings}disable-pip-version-check = true\n")
    confined.env |= {
        "PYENV_ROOT": str(root),
        "PATH": f"{root}/shims:{root}/bin:{confined.env['PATH']}",
    }
    before = sorted(os.listdir(root / "shims"))

    gate = "python -c 'import six; print(six.__file__)' | grep $HOME && pyenv rehash && python -V"
    run_recipe(confined, origin, "pip install --ignore-installed six", gate)

    assert sorted(os.listdir(root / "shims")) == before


def test_go_mise_and_nvm(confined, origin):
    use(confined, pinned_program("go"), pinned_program("mise"))
    mise, nvm = confined.user / ".local/share/mise", confined.user / ".nvm"
    for installed in (mise / "installs/jq/1.7.1", nvm / "versions/node/v99.0.0/bin"):
        installed.mkdir(parents=True)
    write_program(mise / "installs/jq/1.7.1/jq", "echo from mise")
    plant(confined.user / ".config/mise/config.toml", "[settings]\noffline = true\n")
    plant(confined.user / ".config/go/env", f"GOFLAGS=-tags=mine\nGOCACHE={confined.user}/cache\n")
    plant(nvm / "nvm.sh", 'nvm() { PATH="$NVM_DIR/versions/node/$2/bin:$PATH"; }')
    write_program(nvm / "versions/node/v99.0.0/bin/node", "echo from nvm")
    confined.env["GOPATH"] = str(confined.user / "go")
    files = {"go.mod": "module app\n", "main.go": "//go:build mine\npackage main\nfunc main() {}\n"}
    files["mise.toml"] = '[tools]\njq = "1.7.1"\n[env]\nA = "b"\n'

    gate = "mise exec -- jq | grep mise; . ~/.nvm/nvm.sh; nvm use v99.0.0; node | grep nvm"
    run_recipe(confined, origin, "go install .; app", gate, **files)


def test_cargo_under_rustup(confined, origin):
    require((cargo := shutil.which("cargo")) and shutil.which("rustup"), "rustup")
    root = subprocess.run(["rustup", "show", "home"], capture_output=True, text=True).stdout.strip()
    (confined.user / ".rustup").symlink_to(root)
    confined.env["PATH"] += f":{Path(cargo).parent}"
    files = {
        "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\n',
        "src/main.rs": "fn main() {}",
    }
    run_recipe(confined, origin, "cargo fetch", "cargo run --offline", **files)
