"""What a Dispatch does on its host, one stage to a file."""
