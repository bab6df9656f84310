"""Jobs that run at intervals."""

from structlog.testing import capture_logs

from foreman.errors import Unavailable
from foreman.periodic import PeriodicJobs
from tests.support.waiting import until


def test_a_job_that_keeps_failing_is_logged_when_its_reason_is_new():
    script = ["down", "down", "full", "full", None, "full", None]

    def watch(_):
        if script and (reason := script.pop(0)):
            raise Unavailable(reason)

    jobs = PeriodicJobs({watch: 0}, None)
    with capture_logs() as logged:
        until(lambda: jobs.start_due() or not script)
    assert [it["reason"] for it in logged if it.get("job") == "watch"] == ["down", "full", "full"]
