foreman:
  gates:
    test: .venv/bin/pytest -q
