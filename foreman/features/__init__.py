"""Feature runs: from one sentence to one pull request."""
