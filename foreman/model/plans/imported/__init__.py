"""Plans that other tools wrote."""
