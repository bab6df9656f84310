"""The results of checks: Gates, red bases, evidence, Reviews, Verdicts and Defects."""
