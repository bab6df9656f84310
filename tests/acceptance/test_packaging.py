"""The product as a user installs it, away from this checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.support.fleet import Fleet, plan
from tests.support.origin import git
from tests.support.tools import ROOT, TOOLS, require

WHEELS = TOOLS / "wheels"
SHADOWS = ("tasks.py", "cli.py", "beat.py", "foreman/__init__.py", "celeryconfig.py", "json.py")


def pip(python, *args):
    offline = ["--isolated", "--quiet", "--no-index", "--find-links", WHEELS]
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, args[0], *offline, *args[1:]], check=True
    )


def files_in(directory):
    """Less what pip writes about the install itself."""
    found = {path.relative_to(directory): path for path in directory.rglob("*") if path.is_file()}
    return {
        name: path.read_bytes()
        for name, path in found.items()
        if name.name not in ("RECORD", "direct_url.json")
    }


@pytest.fixture
def opsee(tmp_path):
    """Installed from a wheel, which holds just what an install from git does."""
    require((WHEELS / "fetched").exists(), "The wheelhouse (`make test`)")
    source, python = tmp_path / "source", tmp_path / "venv" / "bin" / "python"
    for name in git(
        ROOT, "-c", "safe.directory=*", "ls-files", "-co", "--exclude-standard"
    ).splitlines():
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip(python, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    [wheel] = tmp_path.glob("opsee_foreman-*.whl")
    git(source, "init")
    git(source, "add", "--all")
    git(source, "commit", "-m", "Release")
    for name, what in {"from-wheel": wheel, "from-git": f"git+file://{source}"}.items():
        pip(python, "install", "--no-deps", "--no-compile", "--target", tmp_path / name, what)
    assert files_in(tmp_path / "from-git") == files_in(tmp_path / "from-wheel") != {}
    shutil.rmtree(source)
    pip(python, "install", "--no-compile", wheel)
    return python.with_name("opsee")


def test_it_runs_from_an_install_in_a_repository_with_our_package_names(opsee, origin, tmp_path):
    sprung = tmp_path / "sprung"
    origin.commit(dict.fromkeys(SHADOWS, f"open({str(sprung)!r}, 'a').write(__name__)\n"))
    with Fleet(tmp_path, opsee=opsee) as fleet:
        fleet.cwd = origin.checkout
        fleet.agent()
        fleet.opsee("foreman run -", stdin=plan("a"))
        fleet.host("foreground")
        fleet.opsee("foreman submit - --wait", stdin=plan("b"))
        fleet.opsee("foreman down")
        assert "ops-4" in fleet.opsee("foreman demo").stdout
    assert set(origin.branches()) == {"trunk", "ops-1", "ops-2"}
    assert git(origin.checkout, "status", "--porcelain") == ""
    assert not sprung.exists()
