"""The vocabulary and its rules, as pure code."""
