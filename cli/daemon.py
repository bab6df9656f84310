"""The processes that `opsee foreman up` starts: `python -P -m cli.daemon ROLE`.

Each role imports only what it needs, because they all start at once.
"""

import json
import os
import sys
from pathlib import Path

from cli.garbage import collect_less_often
from foreman.errors import ForemanError
from foreman.home import Home
from foreman.local.servers import addresses
from foreman.logs import log_to_stderr
from foreman.model.fleet.endpoint import Endpoint


def _supervise(home: Home, spec: str) -> None:
    from cli.session import DAEMON
    from foreman.local.fleet import READY
    from foreman.local.fleet_files import FleetSpec
    from foreman.local.supervisor import Supervisor

    def tell_starter() -> None:
        # Whoever started us reads stdout to its end, and may have gone.
        try:
            os.write(1, READY.encode())
        except BrokenPipeError:
            pass
        finally:
            os.dup2(2, 1)

    Supervisor(home, FleetSpec(**json.loads(spec)), DAEMON).run(tell_starter)


def _serve(home: Home, role: list[str], ready: Path) -> None:
    where = addresses(home, home.settings())
    match role:
        case ["api", *address]:
            from beat.api import run_api

            run_api(home, where, ready.touch, *map(Endpoint.parse, address))
        case ["gateway", address]:
            from beat.gateway import run_gateway

            run_gateway(home, where, Endpoint.parse(address), ready.touch)
        case ["beat"]:
            from beat.schedule import run_beat

            run_beat(where, ready.touch)
        case ["tick"]:
            from beat.ticks import run_tick_worker

            run_tick_worker(home, where, ready.touch)
        case ["dashboard", address]:
            from beat.dashboard import run_dashboard

            run_dashboard(home, where, Endpoint.parse(address), ready.touch)
        case ["flower", address]:
            from beat.flower import run_flower

            run_flower(home, where, Endpoint.parse(address), ready.touch)
        case ["host", name, slots]:
            from tasks.host import run_host

            run_host(home, where, name, int(slots), None, lambda _: ready.touch())


def main() -> None:
    collect_less_often()
    log_to_stderr()
    try:
        match sys.argv[1:]:
            case ["supervisor", spec]:
                _supervise(Home.open(), spec)
            case [*role, "--ready", ready]:
                _serve(Home.open(), role, Path(ready))
    except ForemanError as error:
        print(error)
        sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
