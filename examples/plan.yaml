title: Tidy the parser
idea: The parser has grown into one long file, and its errors name only a line.
tasks:
  - key: lexer
    title: Split the lexer out
    priority: high
    goal: Tokenising lives in its own module, behind one function.
    acceptance:
      - The parser imports `tokenize` and holds no character-level code.
      - Every existing test passes unchanged.
    boundaries: No new dependency.
  - title: Report columns in errors
    after: [lexer]
    goal: A syntax error names the column as well as the line.
    acceptance: Parsing `1 + * 2` fails at line 1, column 5.
    verification: Run the test suite, with a new test for that input.
