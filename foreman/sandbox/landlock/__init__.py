"""Confinement for a machine that grants no namespaces."""
