"""How `review` reads at a terminal."""
