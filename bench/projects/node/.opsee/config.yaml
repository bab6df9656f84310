foreman:
  gates:
    test: npm test
