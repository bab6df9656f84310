"""Ruby, with or without Rails."""

from collections.abc import Sequence

from foreman.onboarding.detect.checks import Check
from foreman.onboarding.detect.folder import Folder
from foreman.onboarding.detect.programs import LINT, TEST
from foreman.onboarding.detect.stacks.project import Project


def ruby(folder: Folder, _checks: Sequence[Check]) -> Project | None:
    if not folder.has("Gemfile"):
        return None
    rails = folder.has("bin/rails") and folder.has("config/application.rb")
    has_schema = rails and folder.has("db/schema.rb", "db/structure.sql")
    prepare = "rails db:test:prepare && " if has_schema else ""
    tests = {
        f"{prepare}rspec": folder.has(".rspec", "spec/spec_helper.rb"),
        f"{prepare}rails test": rails and folder.has("test"),
        "rake test": folder.has("Rakefile") and folder.has("test"),
    }
    lints = {"standardrb": folder.has(".standard.yml"), "rubocop": folder.has(".rubocop.yml")}

    def line(check: Check) -> str:
        command = check.command
        prefix = "bin/" if rails and command.words[0] == "rails" else "bundle exec "
        return command.saying(("" if check.is_a_script else prefix) + command.line).text

    return Project(
        "bundle install",
        {TEST: [it for it in tests if tests[it]], LINT: [it for it in lints if lints[it]]},
        "bin/rails db:prepare && " * has_schema + "bin/rails server -p {port}" if rails else None,
        line,
        env={"BUNDLE_PATH": "vendor/bundle"},  # the host's own gems are read-only
    )
