"""Tasks, Runs, Dispatches and leases, and the lifecycle that moves a Task."""
