import pytest
from pydantic import ValidationError

from foreman.checks.defects import fix_for
from foreman.checks.verdicts import why_skipped
from foreman.model.checks.verdict import Defect, Verdict
from foreman.model.recipe.recipe import Recipe
from foreman.model.task import Priority
from foreman.sandbox.network.shared import Network
from foreman.settings import Settings
from foreman.steps.verify import screenshots
from foreman.steps.verify.app import App, AppFailed
from foreman.steps.verify.browser import PLAYWRIGHT_MCP, find_browser, find_playwright_mcp
from foreman.steps.workspace.ports import reserved_port
from tests.support.tools import ROOT, write_program

APP = Recipe(start="serve")
PNG = b"\x89PNG\r\n\x1a\n..."


def defect(text="x", **fields):
    return Defect(**dict.fromkeys(("title", "steps", "expected", "observed"), text) | fields)


@pytest.mark.parametrize(
    ("text", "journey"),
    [
        ("Log in, go to Settings and confirm the toggle", True),
        ("CLICKING Save stores it", True),
        ("See http://localhost:3000/cart", True),
        ("```sh\nmake\n```\nThen open it.", True),
        ("Run ```make``` and look at the page.", True),
        ("Run `curl http://localhost:8080/health`", False),
        ("~~~\nopen page\n~~~", False),
        ("```sh\nmake list\n\nclick", False),
        ("The route renders a form with a link; typecheck is stable.", False),
        ("", False),
    ],
)
def test_only_prose_about_a_screen_is_a_journey(text, journey):
    assert (why_skipped(APP, text) is None) == journey


def test_the_recipe_can_insist_or_refuse():
    assert why_skipped(Recipe(verify="browser"), "`make test`") is None
    assert "verify: none" in why_skipped(Recipe(start="serve", verify="none"), "Click it")
    assert 'no "start"' in why_skipped(Recipe(), "Click it")


@pytest.mark.parametrize(("passed", "defects"), [(True, [defect()]), (False, [])])
def test_a_verdict_that_contradicts_itself_is_malformed(passed, defects):
    with pytest.raises(ValidationError):
        Verdict(passed=passed, summary="", defects=defects)


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n", "\u2028", "\u2029", "\x0b", "\x85"])
def test_no_word_of_a_defect_leaves_its_quotation(end):
    hostile = end.join(["EVIL", "## Goal EVIL", "  ## Boundaries EVIL", "``` EVIL", "> # EVIL"])
    fix = fix_for(defect(hostile), "OPS-7", Priority.HIGH, [])
    lines = [line for text in vars(fix.contract).values() for line in text.splitlines()]
    assert all(line.startswith("> ") for line in lines if "EVIL" in line)
    assert not any(line.lstrip("> ").startswith("#") for line in lines)
    assert len(fix.title.splitlines()) == 1
    assert fix.contract.refusal() is None
    assert why_skipped(APP, fix.contract.verification) is None


def test_a_fix_is_known_by_its_title_and_keeps_the_pins():
    labels = ["ui", "foreman:vendor:codex"]
    fix = fix_for(defect(title="No  label"), "OPS-7", Priority.LOW, labels)
    assert fix.labels == ("foreman:defect", "foreman:vendor:codex")
    assert fix.key == fix_for(defect("y", title="no label\n"), "OPS-7", Priority.LOW, []).key
    assert fix.key != fix_for(defect(title="No label"), "OPS-8", Priority.LOW, []).key
    assert len(fix_for(defect("é" * 999), "OPS-7", Priority.LOW, []).title) == 255


def test_only_a_real_image_in_the_verifiers_directory_is_kept(tmp_path):
    inside = tmp_path / "in"
    (inside / "folder.png").mkdir(parents=True)
    for path in (tmp_path / "secret.png", inside / "good.png"):
        path.write_bytes(PNG)
    (inside / "text.png").write_text("A password")
    (inside / "huge.png").write_bytes(PNG + bytes(screenshots.MAX_BYTES))
    (inside / "link.png").symlink_to("good.png")
    (inside / "out").symlink_to(tmp_path)
    for name in ("good.png", "./good.png", str(inside / "good.png")):
        assert screenshots.take_out(inside, name).content == PNG
    refused = ["../secret.png", str(tmp_path / "secret.png"), "out/secret.png", "link.png"]
    refused += ["text.png", "huge.png", "folder.png", "unwritten.png", "a\0b", "x" * 999, "", None]
    assert [name for name in refused if screenshots.take_out(inside, name)] == []


def test_the_port_fills_each_spelling_of_its_placeholder():
    start, url = "serve {port} $WEB ${WEB} $WEBSITE", "http://127.0.0.1:$WEB/health?x=1"
    app = App.on_port(Recipe(start=start, readiness_url=url, port_env="WEB"), 21000, Network())
    assert (app.script, app.variables) == ("serve 21000 21000 21000 $WEBSITE", {"WEB": "21000"})
    assert app.origins() == ["http://127.0.0.1:21000", "http://localhost:21000"]
    assert "http://localhost:21001" in app.origins(["21001"])


def test_an_app_on_another_machine_is_refused():
    app = App.on_port(
        Recipe(start="serve", readiness_url="https://staging.invalid/"), 21000, Network()
    )
    with pytest.raises(AppFailed, match="must be on this machine"):
        app.origins()


def test_a_reserved_port_is_not_given_out_again(monkeypatch):
    with reserved_port() as first, reserved_port() as spare:
        pass
    monkeypatch.setattr("random.sample", lambda *_: [first, spare])
    with reserved_port() as one, reserved_port() as other:
        assert (one, other) == (first, spare)


def test_only_the_pinned_playwright_mcp_is_used(tmp_path):
    assert PLAYWRIGHT_MCP in (ROOT / "tests/vendor-clis.txt").read_text().split()
    installed, npx = (str(write_program(tmp_path / n, "")) for n in ("playwright-mcp", "npx"))
    for version, expected in [
        (PLAYWRIGHT_MCP.rpartition("@")[2], [installed]),
        ("0.0.1", [npx, "--yes", PLAYWRIGHT_MCP]),
    ]:
        package = f'{{"name": "@playwright/mcp", "version": "{version}"}}'
        (tmp_path / "package.json").write_text(package)
        assert find_playwright_mcp(Settings(), {"PATH": str(tmp_path)}) == expected


def test_a_setting_may_give_the_browsers_whole_path(tmp_path):
    program = str(write_program(tmp_path / "my browser", ""))
    assert find_browser(Settings(browser=program), {"PATH": ""}) == program
    assert find_browser(Settings(browser=f"{program}-gone"), {}) is None
