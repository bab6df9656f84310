"""Finding the Verifier's browser, and the pinned Playwright MCP that drives it."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from foreman.settings import Settings
from foreman.vendors.protocol import McpServer

PLAYWRIGHT_MCP = "@playwright/mcp@0.0.86"
INSTALL_PLAYWRIGHT_MCP = f"Install Node.js, then run: npm install --global {PLAYWRIGHT_MCP}"

_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
# Named one by one: the server also has tools that run code and that read files.
_TOOLS = tuple(
    f"browser_{name}"
    for name in (
        *("navigate", "navigate_back", "tabs", "resize", "wait_for", "close"),
        *("click", "hover", "drag", "type", "press_key", "fill_form", "select_option"),
        *("handle_dialog", "snapshot", "find", "take_screenshot"),
        *("console_messages", "network_requests"),
    )
)
_WITHHELD = ("browser_evaluate", "browser_run_code_unsafe", "browser_file_upload", "browser_drop")


def find_browser(settings: Settings, environ: Mapping[str, str]) -> str | None:
    names = [settings.browser] if settings.browser else _BROWSERS
    return next(filter(None, (_which(name, environ) for name in names)), None)


def find_playwright_mcp(settings: Settings, environ: Mapping[str, str]) -> list[str] | None:
    """Its command line. Another version's tools may have other names, so only the pin will do."""
    installed = _which(settings.playwright_mcp or "playwright-mcp", environ)
    if installed and _package_of(Path(installed)) == PLAYWRIGHT_MCP:
        return [installed]
    npx = None if settings.playwright_mcp else _which("npx", environ)
    return [npx, "--yes", PLAYWRIGHT_MCP] if npx else None


def playwright_server(
    program: Sequence[str],
    browser: str,
    origins: Sequence[str],
    directory: Path,
    *,
    confined: bool = False,
) -> McpServer:
    argv = [
        *program,
        *("--headless", "--isolated", "--executable-path", browser),
        *("--output-dir", str(directory), "--allowed-origins", ";".join(origins)),
    ]
    if confined or os.geteuid() == 0:
        argv.append("--no-sandbox")  # Chromium cannot make its own inside ours, or as root
    return McpServer("playwright", argv, tools=_TOOLS, withheld=_WITHHELD)


def _which(name: str, environ: Mapping[str, str]) -> str | None:
    return shutil.which(os.path.expanduser(name), path=environ.get("PATH"))


def _package_of(program: Path) -> str | None:
    try:
        package = json.loads(program.resolve().with_name("package.json").read_bytes())
        return f"{package['name']}@{package['version']}"
    except (OSError, ValueError, KeyError):
        return None
