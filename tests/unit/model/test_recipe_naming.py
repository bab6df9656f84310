import pytest

from foreman.errors import BadInput
from foreman.model.recipe.naming import branch_name, check_template, conform, names_of

NAMES = names_of("WEB-7", "Key_1", "Fix {id} & ../../HEAD\nnow")


def test_a_title_cannot_shape_a_branch_name():
    assert branch_name("bot/{Number}-{slug}.{ key }", NAMES) == "bot/7-fix-id-head-now.key-1"
    assert branch_name("bot/{slug}", names_of("WEB-7", "k", "直す")) == "bot/task-7"
    assert branch_name("bot/{slug}", names_of("WEB-7", "k", "Große Tür")) == "bot/grosse-tur"
    assert branch_name(None, NAMES) == "web-7"


@pytest.mark.parametrize(
    ("template", "message", "conformed"),
    [
        ("[{id}] {subject}", "Add it\n\nWhy.\n", "[WEB-7] Add it\n\nWhy.\n"),
        ("[{id}] {subject}", "[WEB-7] Add it\n", "[WEB-7] Add it\n"),
        ("chore: {id}", "Add it\n", "chore: WEB-7\n\nAdd it\n"),
        ("chore: {id}", "chore: WEB-7\n", "chore: WEB-7\n"),
    ],
)
def test_a_subject_is_made_to_fit_once_and_nothing_is_dropped(template, message, conformed):
    assert conform(message, template, NAMES) == conformed


@pytest.mark.parametrize(
    ("name", "template", "said"),
    [
        ("branch", "bot/{slugg}", 'Did you mean "slug"'),
        ("branch", "bot/{title}", "cannot use {title}"),
        ("branch", "bot/work", "same for every Task"),
        ("branch", "{key}", "single word"),
        ("branch", "refs/tags/{id}", "words of letters"),
        ("branch", "my bot/{id}", "words of letters"),
        ("pull_request_title", "{subject}", "cannot use {subject}"),
        ("commit_subject", "{{ id }}: x", "stray brace"),
    ],
)
def test_a_template_that_cannot_work_is_refused_with_the_cause(name, template, said):
    with pytest.raises(BadInput, match=said.replace("{", r"\{")):
        check_template(name, template)
