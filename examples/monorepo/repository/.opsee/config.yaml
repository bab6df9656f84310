foreman:
  # Only hosts that were started with `--label shop` work on this repository.
  requires: [shop]

  # Each Workspace has a database of its own. The host supplies `.env`.
  env:
    DATABASE: ${FOREMAN_WORKSPACE}/.data/${FOREMAN_WORKSPACE_ID}.db
  setup: |
    test -s .env || { echo "This host supplies no .env." >&2; exit 1; }
    mkdir -p .data
    python3 api/stock.py
  teardown: rm -f "$DATABASE"

  # A change to one half does not wait for the other's suite.
  gates:
    api:
      command: . ../.env && python3 -m unittest
      directory: api
      paths: [api]
      timeout: 20m
    web:
      command: node --test
      directory: web
      paths: [web, "!**/*.md"]
      timeout: 5m

  # For the Verifier.
  start: . ./.env && exec python3 api/server.py
  readiness_url: http://localhost:{port}/api/stock

  # House rules.
  branch: agent/{id}-{slug}
  commit_subject: "[{id}] {subject}"
  pull_request_title: "[{id}] {title}"
