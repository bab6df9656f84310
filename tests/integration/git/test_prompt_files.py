"""A repository's own prompts, read from one commit."""

from functools import partial

import pytest

from foreman.git.prompt_files import BadPromptFile, PromptFiles, read_prompt_files
from tests.support.origin import git

BUILT_IN = PromptFiles()


def read(origin, files):
    origin.commit({f".opsee/{name}": text for name, text in files.items()})
    return read_prompt_files(partial(git, origin.bare), "HEAD")


def test_a_file_replaces_or_adds_to_a_role_however_it_was_saved(origin):
    found = read(
        origin,
        {
            "Prompts/Work_Reviewer.MD": "\ufeffBe {{ strict }}.\r\nVery.\r\n",
            "Prompts/work-reviewer.append.md": "And kind.",
            "Prompts/worker.append.md": "\nUse tabs.\n",
            "Prompts/triage.md": " \n",
            "Prompts/.gitkeep": "",
        },
    )
    assert found.text_for("work-reviewer") == "Be {{ strict }}.\nVery.\n\nAnd kind."
    assert found.text_for("worker") == BUILT_IN.text_for("worker") + "\n\nUse tabs."
    assert found.text_for("triage") == BUILT_IN.text_for("triage")


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"prompts/reviewer.md": "x"}, 'reviewer.md: it matches no role.*"work-reviewer"'),
        ({"prompts/worker.txt": "x"}, "named ROLE.md or ROLE.append.md"),
        ({"prompts/old/worker.md": "x"}, "old/worker.md: it matches no role"),
        ({"prompts": "x"}, "must be a directory"),
        ({"prompts/fix.md": "x", "prompts/Fix.md": "y"}, "Keep one"),
        ({"prompts/fix.md": "x" * 100_001}, "over 100,000 bytes"),
        ({"prompts/fix.md": "x\0"}, "Save it as UTF-8"),
    ],
)
def test_a_file_that_would_be_ignored_is_an_error(origin, files, said):
    with pytest.raises(BadPromptFile, match=said):
        read(origin, files)


def test_a_link_is_not_followed(origin):
    (origin.checkout / ".opsee/prompts").mkdir(parents=True)
    (origin.checkout / ".opsee/prompts/worker.md").symlink_to("../../README.md")
    with pytest.raises(BadPromptFile, match="it is a link"):
        read(origin, {})
