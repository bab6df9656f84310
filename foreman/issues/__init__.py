"""Issue sync with outside trackers."""
