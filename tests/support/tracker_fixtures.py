import pytest

CONTRACT = "## Goal\nDo it.\n## Acceptance Criteria\nIt is done.\n## Verification\nRun the Gates."


@pytest.fixture
def board(workshop, origin):
    """A workshop in a checkout, with the empty Initiative 1 and no host."""
    workshop.cwd = origin.checkout
    workshop.opsee("initiative create --title Shop")
    return workshop


def file_task(fleet, title, *args, **options):
    return fleet.json(
        "task create --initiative 1 --title", title, "--description", CONTRACT, *args, **options
    )


def queued(fleet):
    return [row[0] for row in fleet.query("SELECT task_id FROM dispatches ORDER BY 1")]
