"""`opsee mcp`."""

import click

from cli.session import Session


@click.command()
def mcp() -> None:
    """Serve the tracker to a coding agent, over MCP on stdin and stdout.

    `opsee init` registers it. Whatever it writes is marked as agent-written.

    \b
    Example:
      claude mcp add opsee -- opsee mcp
    """
    from cli.mcp_tools import build_server

    # A session for each call: the server outlives restarts of the fleet, and starts none unasked.
    build_server(Session).run()
