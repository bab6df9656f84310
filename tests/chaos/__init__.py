"""A fleet under seeded faults, judged from outside. See docs/performance.md."""
