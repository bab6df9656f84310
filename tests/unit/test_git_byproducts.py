import pytest

from foreman.git.workspace.byproducts import by_products, virtualenvs


@pytest.mark.parametrize(
    ("new", "reported"),
    [
        (["py/pyvenv.cfg", "py/bin/python", "src/a.py"], {"py/"}),
        (["web/node_modules/a/index.js", "web/index.js"], {"web/node_modules/"}),
        (["junit.xml", "a/.coverage", "a.py.orig"], {"junit.xml", "a/.coverage", "a.py.orig"}),
        (["coverage/lcov.info", "coverage/index.html"], {"coverage/"}),
        (["web/lcov.info", "web/index.js", "coverage/report.py"], {"web/lcov.info"}),
        (["tests/fixtures/junit.xml", "testdata/node_modules/a.js"], set()),
        (["examples/__pycache__/a.pyc"], {"examples/__pycache__/"}),
        (["vendored/node_modules/a.js", "build/make.sh"], set()),
        (["a/pyvenv.cfg", "a/bin/python", "a/main.py"], {"a/pyvenv.cfg", "a/bin/"}),
    ],
)
def test_what_a_tool_left_is_told_from_work(new, reported):
    found = by_products(new, {"vendored/", "vendored/node_modules/"})
    assert set(found.values()) == reported
    assert set(found) == {name for name in new if name.startswith(tuple(reported))}


def test_only_a_real_virtualenv_is_taken_out_of_a_commit():
    whole = [
        f"{top}/{name}" for top in ("py", "fixtures/py") for name in ("pyvenv.cfg", "bin/activate")
    ]
    assert virtualenvs([*whole, "sample/pyvenv.cfg"]) == ["py/"]
    assert virtualenvs([*whole, "py/main.py"]) == ["py/bin/", "py/pyvenv.cfg"]
