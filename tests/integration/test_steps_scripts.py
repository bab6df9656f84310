import subprocess

import pytest

from foreman.steps.scripts import shell_argv


def run(script, **options):
    done = subprocess.run(shell_argv(script, **options), capture_output=True, text=True)
    return done.returncode, done.stdout.split()


@pytest.mark.parametrize(
    "line",
    [
        "false",
        "false; true",
        "false && true",
        "! true",
        "false | cat",
        "(false; true)",
        "x=$(false)",
        "false && true; true",
        "! true ; true",
        "false && true;",
        "false | head -1",
        "{ echo passed; false; } | grep -q passed",
        "{ false; true; } | head -1",
        "false | head -1 && true",
        "false | head -n $(echo 1) || exit 1",
        "(false | head -1)",
        "x=$(false | head -1)",
        "if { echo a; false; } | grep -q a; then :; else exit 1; fi",
    ],
)
def test_any_command_that_fails_ends_the_script(line):
    assert run(f"echo before\n\n# why\n{line}\necho after") == (1, ["before"])


@pytest.mark.parametrize(
    "script",
    [
        "for it in a b; do\n  false && true\n  echo after\ndone",
        "if false; then :\nelse\n  ! true # why\n  echo after\nfi",
        "! seq 1000000 | grep -q 1\necho after",
        "seq 1000000 | head -0\nfalse | cat\necho after",
    ],
)
def test_so_does_one_in_a_loop_a_branch_or_beside_an_early_reader(script):
    assert run(script) == (1, [])


@pytest.mark.parametrize(
    ("script", "output"),
    [
        ("seq 1000000 | head -1\nseq 1000000 | grep -q 1", "1"),
        (
            "# a comment\nwhile false\ndo :\ndone\necho 'a # b'\nfind . -prune -exec true \\;\n:",
            "a # b",
        ),
        ("f() {\n  false && true\n  echo a\n}\nif f; then echo b; fi\n", "a b"),
        ("! false | grep -q a; echo 'b; c'; case a in a) echo d;; esac", "b; c d"),
        ("if seq 1000000 | grep -q 1; then echo a; fi; for it in b; do echo $it; done", "a b"),
        ("(:; seq 1000000) | head -1; for it in a; do\n  seq 1000000\ndone | head -1", "1 1"),
        ("x=$(seq 1000000 | head -$((0 + 1))) && echo $x; false | head || echo ')'", "1 )"),
        ("seq 1000000 | grep -qE '(1|&&)' && echo a; case $(seq 9 | head -1) in 1) :;; esac", "a"),
        ("set +o pipefail\n:\nfalse | echo a", "a"),
        ("false || true\necho a", "a"),
        ("if false; then\n  echo no\nfi\necho a # done", "a"),
        ("cat <<END\na\n}\nEND\necho b", "a } b"),
        ("echo a \\\n  b\necho 'c\nd'", "a b c d"),
        ("true &&\n  echo a |\n  cat\ncase a in\n  a) echo b;;\nesac", "a b"),
        ("f() {\n  echo a\n}\ntrue &\nwait\nf", "a"),
        ("set +e\n(exit 3)\necho $?", "3"),
        (r"echo 'a\nb'", "a b"),
    ],
)
def test_a_script_that_passes_means_what_it_says(script, output):
    assert run(script) == (0, output.split())


def test_a_failure_before_an_early_reader_counts_on_the_last_line_too():
    assert run("(exit 3) | head -1") == (3, [])


def test_a_teardown_goes_on_after_a_failure_and_reports_it():
    assert run("(exit 3)\necho after", keep_going=True) == (3, ["after"])
    assert run("true\necho after", keep_going=True) == (0, ["after"])
