"""What a Task's agents are told, for a real turn and for `debug prompt` alike."""
