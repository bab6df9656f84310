from foreman.git.config import config_file
from foreman.git.workspace.workspace import Workspace
from foreman.model.repository import Repository
from tests.integration.git.test_git import LEASE, Host


def test_an_agent_gets_the_users_settings_but_no_credential(tmp_path, origin):
    credentials = [
        ("http.extraHeader", "X-Auth: made-up"),
        ("http.https://example.com/.extraHeader", "X-Auth: made-up"),
        ("http.cookieFile", "/made-up"),
        ("http.proxy", "me:made-up@example.com:3128"),
        ("url.https://me:made-up@example.com/.insteadOf", "https://example.com/"),
        ("url.https://made-up@example.com/.insteadOf", "https://example.com/"),
        ("credential.https://example.com.helper", "!echo password=made-up"),
        ("github.token", "made-up"),
        ("github.oauth-token", "made-up"),
        ("gitlab.apiKey", "made-up"),
        ("sendemail.smtpPass", "made-up"),
        ("alias.api", "!curl -H 'Authorization: Bearer made-up'"),
    ]
    others = [
        ("url.ssh://git@example.com/.insteadof", "ex:"),
        ("author.name", "Someone"),
        ("filter.secrets.clean", "cat"),
        ("alias.tokens", "grep token"),
    ]
    host = Host(tmp_path, origin, config_file([*credentials, *others]).decode())
    remote = host.mirror.update(LEASE)
    mirror = host.mirror.through("https://me:made-up@example.com/x", Repository())
    workspace = Workspace(mirror, host.directory / "ops-1")
    workspace.create(LEASE, remote, "ops-1", remote.default_sha)
    seen = host.agent(workspace, "git config --list")
    assert "made-up" not in seen
    assert {f"{name}={value}" for name, value in others} <= set(seen.split("\n"))


def test_settings_that_name_the_users_files_work_under_another_home(tmp_path, origin):
    home = tmp_path / "user"
    ignore, attributes = home / ".config/git/ignore", home / "attributes"
    ignore.parent.mkdir(parents=True)
    ignore.write_text("*.mine\n")
    attributes.write_text("*.mine mine\n")
    settings = [
        ("core.attributesFile", "~/attributes"),
        ("core.hooksPath", "/dev/null"),
        ("commit.template", "README.md"),
        ("init.templateDir", "~"),
    ]
    host = Host(tmp_path, origin, config_file(settings).decode())
    script = "export HOME=$PWD; git check-ignore a.mine; git check-attr mine a.mine"
    assert host.agent(host.workspace(), script) == "a.mine\na.mine: mine: set"
    git = host.mirror.git
    assert [it for it in git.agent_files if str(it) != git.lfs_program] == [ignore, attributes]
