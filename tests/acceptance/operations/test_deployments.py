"""The guide and the compose file, followed as written on machines that are network namespaces."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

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
    text = (ROOT / "docs/deploying.md").read_text().replace("/etc/opsee", str(etc))
    return dict(re.findall(r"^```\w+ (\S+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def install_service(machine, line):
    """Runs the line that installs it, and then the unit's command as systemd would."""
    write_program(machine.scratch / "bin/systemctl", "exit 0")
    machine.run("sh", "-c", line)
    (unit,) = machine.scratch.glob("user/.config/systemd/user/*.service")
    env = dict(re.findall(r"^Environment=(\w+)=(.*)", unit.read_text(), re.MULTILINE))
    machine.serve(*shlex.split(re.search("ExecStart=(.*)", unit.read_text())[1]), env=env)


def test_the_guide_takes_three_machines_to_a_working_fleet(tmp_path, origin):
    require(shutil.which("redis-server") and shutil.which("bwrap"), "Redis or bubblewrap")
    (etc := tmp_path / "etc").mkdir()
    guide = blocks_of_the_guide(etc)
    with Network(tmp_path, "control.example.com", "north", "south", "laptop") as network:
        control, north, south, laptop = map(
            network.machine, ("control", "north", "south", "laptop")
        )
        control.run("sh", "-ec", guide["certificate"])
        shutil.copy(control.home / "fleet.pem", etc)
        for server in ("postgres", "redis"):
            shutil.copy(control.home / "fleet.key", etc / f"{server}.key")
        control.serve_postgres(
            conf=guide["postgresql.conf"], hba=guide["pg_hba.conf"], owned=[etc / "postgres.key"]
        )(guide["database"])
        (etc / "redis.conf").write_text(guide["redis.conf"])
        control.serve("redis-server", etc / "redis.conf")
        for machine in (control, north, south):
            machine.home.mkdir(exist_ok=True)
            (machine.home / "config.toml").write_text(guide["config.toml"])

        certificate, service, account, token = guide["control"].splitlines()
        control.run("sh", "-c", certificate)
        install_service(control, service)
        until((control.home / "run/fleet.json").exists, "the control plane")
        agent = write_program(tmp_path / "agent", f"{DO_THE_WORK}; ! ls {north.home}/*.toml")
        control.run(
            "sh", "-c", re.sub(r"claude --key-env \w+", f"command --command {agent}", account)
        )
        secret = control.run("sh", "-c", token).stdout
        for host in (north, south):
            # Their host names are this machine's, and one Slot each makes both of them work.
            install_service(host, f"{guide['host'].strip()} --name {host.scratch.name} --slots 1")
        until(lambda: len(control.json("foreman status")["hosts"]) == 2, "both hosts")
        laptop.cwd = origin.checkout
        (origin.checkout / "plan.md").write_text(plan("a", "b", "c"))

        said = laptop.run("sh", "-ec", guide["laptop"], stdin=secret).stdout

        assert "3 ready to review" in said
        assert {event["host"] for event in laptop.events(1, "dispatch")} == {"north", "south"}
        assert origin.show("ops-3", "c.txt") == "implement"
        link = re.search(r"Flower is at (\S+)", control.opsee("foreman up --detach").stdout)[1]
        link = link.replace("/?", "/api/queues/length?")
        queues = control.run("curl", "-sfiL", "--cookie", "", link).stdout
        assert '"account.work"' in queues
        assert "Access-Control" not in queues
        control.opsee("foreman db backup over-tls.dump")
        the_servers_are_verified_unless_their_urls_say_otherwise(north, etc / "fleet.pem")
        url = "postgresql://opsee:{}@control.example.com/opsee?sslmode={}"
        for wrong, refusal in (
            (url.format("wrong", "require"), "password authentication failed"),
            (url.format("DATABASE_PASSWORD", "disable"), "no encryption"),
        ):
            assert refusal in north.run("psql", wrong, check=False).stderr
        tls = ["--tls", "--cacert", etc / "fleet.pem", "-h", "control.example.com"]
        assert "NOAUTH" in north.run("redis-cli", *tls, "ping", check=False).stdout


def the_servers_are_verified_unless_their_urls_say_otherwise(machine, authority):
    postgres = "postgresql://opsee:DATABASE_PASSWORD@{}/opsee?{}"
    redis = "rediss://:REDIS_PASSWORD@{}:6379/0?{}"
    name, another_name = "control.example.com", "10.0.0.1"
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
    assert {port["host_ip"] for it in services.values() for port in it.get("ports", ())} == {
        "127.0.0.1"
    }


def test_each_compose_service_runs_and_passes_its_health_check(tmp_path, origin):
    require(shutil.which("redis-server") and shutil.which("curl"), "Redis or curl")
    services = json.loads(compose_config(PASSWORDS).stdout)["services"]
    with Network(tmp_path, *services) as network:
        machines = {
            name: network.machine(name, **it["environment"]) for name, it in services.items()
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
