"""What the fleet used: money, tokens and its Slots' time."""
