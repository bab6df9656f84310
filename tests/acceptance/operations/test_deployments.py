"""The guide and the compose file, followed as written on machines that are network namespaces."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

from tests.support.certificates import issue
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.machines import Network
from tests.support.tools import ROOT, pinned_program, require, write_program
from tests.support.waiting import until

PASSWORDS = {
    f"{name}_PASSWORD": f"made-up-{name.lower()}" for name in ("POSTGRES", "REDIS", "FLOWER")
}

CONNECT = """
import sys
from foreman.db.database import Database
from foreman.errors import Unavailable
from tasks.app import check_broker, make_app

for url in sys.argv[1:]:
    try:
        if url.startswith("redis"):
            check_broker(make_app(url))
        else:
            with Database(url).transaction():
                pass
        print("connected")
    except Unavailable as error:
        print(error)
"""


def blocks_of_the_guide(etc):
    text = (ROOT / "docs/machines.md").read_text().replace("/etc/opsee", str(etc))
    return dict(re.findall(r"^```\w+ (\S+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def install_service(machine, line):
    """Runs the line that installs it, and then the unit's command as systemd would."""
    write_program(machine.scratch / "bin/systemctl", "exit 0")
    machine.run("sh", "-c", line)
    (unit,) = machine.scratch.glob("user/.config/systemd/user/*.service")
    env = dict(re.findall(r"^Environment=(\w+)=(.*)", unit.read_text(), re.MULTILINE))
    machine.serve(*shlex.split(re.search("ExecStart=(.*)", unit.read_text())[1]), env=env)


def test_the_guide_takes_three_machines_from_empty_homes_to_pushed_branches(tmp_path, origin):
    require(shutil.which("bwrap") and shutil.which("curl"), "bubblewrap or curl")
    guide, out, go = blocks_of_the_guide(tmp_path), tmp_path / "out", tmp_path / "out/go"
    out.mkdir()
    # A lease so long that a restart fits in it even on a crowded machine.
    env = {"OPSEE_LEASE_SECONDS": "60", "OPSEE_SLOTS": "1", "OPSEE_SANDBOX_WRITE": str(out)}
    waits = f"touch {out}/$FOREMAN_HOST; until [ -e {go} ]; do sleep 0.1; done"
    hidden = f"! cat {tmp_path}/$FOREMAN_HOST/user/.opsee/hosts/*/credential.json"
    agent = write_program(out / "agent", f"{waits}; {DO_THE_WORK}; {hidden}")
    with Network(tmp_path, "control", "north", "south") as network:
        north, south, control = (network.machine(it, **env) for it in ("north", "south", "control"))
        network.open_only("control", 7443)
        up, account, invite = guide["control"].splitlines()
        with control:
            control.run("sh", "-c", f"{up} --no-worker")
            control.run(
                "sh", "-c", re.sub(r"claude \S+ \w+", f"command --command {agent}", account)
            )
            first, second = (
                control.run("sh", "-c", invite.replace("north", name)).stdout.split()[4]
                for name in ("north", "south")
            )
            north.serve("sh", "-c", guide["host"].replace("INVITE", first))
            install_service(south, guide["service"].replace("INVITE", second))
            until(lambda: len(control.json("foreman host list")) == 2, "both hosts")
            closed = north.run("curl", "-v", "control:5432", check=False).stderr
            assert "No route to host" in closed

            initiative = control.submit(origin, plan("a", "b"))
            until(lambda: (out / "north").exists() and (out / "south").exists(), "both turns")
            control.opsee("foreman down")
            until(lambda: "heartbeat.failing" in north._logs(), "the host to miss the fleet")
            go.touch()
            assert "0.0.0.0:7443" in control.opsee("foreman up --detach --no-worker").stdout

            assert "2 ready to review" in control.wait(initiative)
            hosts = [event["host"] for event in control.events(initiative, "dispatch")]
            assert sorted(hosts) == ["north", "south"]
            assert origin.show("ops-2", "b.txt") == "implement"
            assert "gateway.refused" not in (control.home / "logs/gateway.log").read_text()
            control.opsee("foreman host revoke north")
            until(lambda: "revoked this host's credential" in north._logs(), "the host to stop")
            assert "new invite" in north.opsee("foreman worker --all-accounts", expect=1).stderr


def test_a_fleet_on_its_own_servers_has_hosts_with_and_without_invites(tmp_path, origin):
    require(shutil.which("redis-server") and shutil.which("bwrap"), "Redis or bubblewrap")
    etc, guide = tmp_path / "etc", blocks_of_the_guide(tmp_path / "etc")
    chain, key = issue(etc, "servers.example.com").values()
    shutil.copy(etc / "ca.pem", etc / "servers.pem")
    (own_key := etc / "postgres.key").write_bytes((etc / key).read_bytes())
    own_key.chmod(0o600)
    with Network(tmp_path, "servers.example.com", "control", "north", "south") as network:
        servers, control, north, south = (
            network.machine(name, OPSEE_LEASE_SECONDS="10", OPSEE_SLOTS="1")
            for name in ("servers", "control", "north", "south")
        )
        conf = f"listen_addresses='*'\nssl=on\nssl_cert_file='{chain}'\nssl_key_file='{own_key}'"
        sql = servers.serve_postgres(conf=conf, hba=guide["pg_hba.conf"], owned=[own_key])
        sql(guide["database"])
        redis = f"--port 0 --tls-port 6379 --tls-cert-file {chain} --tls-key-file {key}"
        redis += " --tls-auth-clients no --requirepass REDIS_PASSWORD"
        servers.serve("redis-server", *redis.split())
        for machine in (control, north):
            machine.home.mkdir(exist_ok=True)
            (machine.home / "config.toml").write_text(guide["config.toml"])
        service = "opsee foreman service install --start"
        install_service(control, f"{service} --no-worker --api 0.0.0.0:7443 --flower 5555")
        until((control.home / "run/fleet.json").exists, "the control plane")
        turn = south.scratch / "turn"
        stays = f"[ $FOREMAN_HOST = north ] || {{ touch {turn}; sleep 600; }}"
        agent = write_program(tmp_path / "agent", f"{stays}; {DO_THE_WORK}")
        control.opsee("foreman account add --name work --vendor command --command", agent)
        invite = control.json("foreman host invite south")["invite"]
        install_service(south, f"{service} --worker --account work --join {invite}")
        initiative = control.submit(origin, plan("a"))
        until(turn.exists, "the invited host's turn")
        install_service(north, f"{service} --worker --account work --name north")

        control.opsee("foreman host revoke south")

        assert "1 ready to review" in control.wait(initiative)
        assert [it["host"] for it in control.events(initiative, "dispatch")] == ["south", "north"]
        assert "opsee_host" not in sql("SELECT rolname FROM pg_roles").stdout
        link = re.search(r"Flower is at (\S+)", control.opsee("foreman up --detach").stdout)[1]
        link = link.replace("/?", "/api/queues/length?")
        queues = control.run("curl", "-sfiL", "--cookie", "", link).stdout
        assert '"account.work"' in queues
        assert "Access-Control" not in queues
        control.opsee("foreman db backup over-tls.dump")
        the_servers_are_verified_unless_their_urls_say_otherwise(north, etc / "servers.pem")


def the_servers_are_verified_unless_their_urls_say_otherwise(machine, authority):
    postgres = "postgresql://opsee:DATABASE_PASSWORD@{}/opsee?{}"
    redis = "rediss://:REDIS_PASSWORD@{}:6379/0?{}"
    name, another_name = "servers.example.com", "10.0.0.1"
    cases = {
        postgres.format(name, ""): "sslrootcert=FILE",
        postgres.format(another_name, f"sslrootcert={authority}"): "does not match host name",
        postgres.format(another_name, "sslmode=require"): "connected",
        redis.format(name, ""): "ssl_ca_certs=FILE",
        redis.format(another_name, f"ssl_ca_certs={authority}"): "mismatch",
        redis.format(another_name, "ssl_cert_reqs=none"): "connected",
    }
    said = machine.run(sys.executable, "-c", CONNECT, *cases).stdout.splitlines()
    for wanted, line in zip(cases.values(), said, strict=True):
        assert wanted in line


def compose_config(env):
    argv = [pinned_program("docker-compose"), "-f", ROOT / "docker/compose.yaml"]
    argv += ["--env-file", "/dev/null", "config", "--format=json"]
    return subprocess.run(argv, env=env, capture_output=True, text=True)


def test_compose_has_no_default_password_and_publishes_only_on_loopback():
    for name in PASSWORDS:
        assert name in compose_config(PASSWORDS | {name: ""}).stderr
    services = json.loads(compose_config(PASSWORDS).stdout)["services"]
    assert "made-up" not in str([it["command"] for it in services.values()])
    assert "made-up" not in str(services["worker"])
    assert services["worker"]["networks"].keys().isdisjoint(services["postgres"]["networks"])
    assert {port["host_ip"] for it in services.values() for port in it.get("ports", ())} == {
        "127.0.0.1"
    }


def test_each_compose_service_runs_and_passes_its_health_check(tmp_path, origin):
    require(shutil.which("redis-server") and shutil.which("curl"), "Redis or curl")
    services = json.loads(compose_config(PASSWORDS).stdout)["services"]
    with Network(tmp_path, *services) as network:
        machines = {
            name: network.machine(name, **it.get("environment", {}))
            for name, it in services.items()
        }

        def is_healthy(name):
            kind, *test = services[name]["healthcheck"]["test"]
            argv = ["sh", "-c", *test] if kind == "CMD-SHELL" else test
            return machines[name].run(*argv, check=False).returncode == 0

        for machine in machines.values():
            shutil.copy(ROOT / "docker/with-certificate", machine.scratch / "bin")
        # What the Postgres image does for itself.
        sql = machines["postgres"].serve_postgres(
            *services["postgres"]["command"][1:],
            conf="listen_addresses = '*'",
            hba="host all all all scram-sha-256",
        )
        role = "CREATE ROLE {POSTGRES_USER} SUPERUSER LOGIN PASSWORD '{POSTGRES_PASSWORD}';"
        sql(f"{role} CREATE DATABASE {{POSTGRES_USER}};".format(**machines["postgres"].env))
        assert not is_healthy("worker")
        for names in (["redis"], ["control"], ["worker", "flower"]):
            if "worker" in names:
                invite = machines["control"].json("foreman host invite worker --address control")
                services = json.loads(
                    compose_config(PASSWORDS | {"INVITE": invite["invite"]}).stdout
                )["services"]
            for name in names:
                command = services[name]["command"]
                machines[name].serve(*(it.replace("/opt/opsee", sys.prefix) for it in command))
            for name in names:
                until(lambda name=name: is_healthy(name), f"{name} to be healthy")

        assert is_healthy("postgres")
        assert "NOAUTH" in machines["worker"].run("redis-cli", "-h", "redis", "ping").stdout
        trust = ["--cacert", machines["control"].home / "localhost.pem"]
        assert "Sign in" in machines["control"].run("curl", *trust, "https://localhost:8080").stdout
        machines["control"].agent()
        _, tasks = machines["control"].work_through(origin, plan("a"))
        assert tasks["a"]["state"] == "in_review"


def test_the_images_context_has_all_that_the_package_is_built_from():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    allowed = re.findall(r"^!(.*)", (ROOT / "docker/Dockerfile.dockerignore").read_text(), re.M)
    assert set(build["targets"]["wheel"]["only-include"]) <= set(allowed)
