"""The manual names only what exists."""

import re

import click
from markdown_it import MarkdownIt

from tests.support.tools import ROOT
from tests.unit.test_cli_help import every_command

PAGES = {
    page: MarkdownIt().enable("table").parse(page.read_text())
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
}


def pieces():
    for page, blocks in PAGES.items():
        for block in blocks:
            yield from ((page, piece) for piece in block.children or [block])


def anchors(page):
    blocks = PAGES[page]
    headings = (blocks[at + 1].content for at, it in enumerate(blocks) if it.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_and_anchor_resolves():
    links = [(page, it.attrs.get("href") or it.attrs.get("src")) for page, it in pieces()]
    relative = [(page, link) for page, link in links if link and "://" not in link]
    assert relative
    for page, link in relative:
        path, _, anchor = link.partition("#")
        target = (page.parent / (path or page.name)).resolve()
        assert target.exists(), (page.name, link)
        assert not anchor or anchor in anchors(target), (page.name, link)


def test_every_command_that_is_written_out_exists_with_its_flags():
    commands = {it.command_path: it.command for it in every_command()}
    code = "\n".join(it.content for _, it in pieces() if it.type in ("fence", "code_inline"))
    code = re.sub(r"""(["']).*?\1|\\\n""", " ", code)
    uses = re.findall(r"(?:^|\$\(|  )(opsee [^#;&)\n]*)", code, re.MULTILINE)
    assert len(uses) > 50
    for use in uses:
        path, *words = use.split()
        while words and f"{path} {words[0]}" in commands:
            path += f" {words.pop(0)}"
        command = commands[path]
        if isinstance(command, click.Group):
            assert not (words and words[0][0].isalpha()), use
        elif not command.context_settings.get("ignore_unknown_options"):
            known = {flag for it in command.params for flag in (*it.opts, *it.secondary_opts)}
            assert set(re.findall(r"--[a-z-]+", use)) <= known | {"--help"}, use
