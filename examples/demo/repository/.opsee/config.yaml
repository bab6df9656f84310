foreman:
  gates:
    test: python3 -m unittest
