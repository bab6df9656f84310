"""What may run where and when: pins, budgets, Breakers, and what a tick sees."""
