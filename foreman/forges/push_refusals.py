"""What a code host's refusal of a push means, from the words that git passes on."""

import re

_ADVICE = {
    r"without .?workflows?.? (scope|permission)": (
        "To change .github/workflows, a classic token needs the `workflow` scope (`gh auth refresh "
        "-s workflow`), and a fine-grained token or an App needs write access to Workflows. A "
        "fork needs that too while it lacks upstream's workflows, unless you sync it."
    ),
    r"verified signatures|must be signed|unverified commit": (
        "The repository takes only signed commits, so give each host a `signing_key`."
    ),
    r"exists; cannot create": (
        "git cannot have both a branch `a` and a branch `a/b`. Rename the one that is there, or "
        "set `branch` in the recipe to another name."
    ),
    r"GH013|GH006|protected branch|branch name": (
        "A ruleset or a branch protection covers this branch. Exempt the Foreman's branches, let "
        "its identity bypass the rule, or set `branch` in the recipe to a name that is allowed."
    ),
}


def advice(refusal: str) -> str | None:
    said = _unwrapped(refusal)
    return next((it for words, it in _ADVICE.items() if re.search(words, said, re.I)), None)


def is_queued(refusal: str) -> bool:
    """GitHub locks a branch while its pull request is in a merge queue."""
    return "has been added to a merge queue" in _unwrapped(refusal)


def _unwrapped(refusal: str) -> str:
    return " ".join(refusal.replace("remote:", " ").split())
