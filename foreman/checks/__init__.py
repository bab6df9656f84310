"""Gate results, red bases, Verdicts and Defects."""
