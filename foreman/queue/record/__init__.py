"""What work on a Task leaves behind."""
