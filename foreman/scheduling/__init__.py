"""The tick: what runs next, under which Account, and when a Run is quiet."""
