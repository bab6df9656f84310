"""The Celery side of a Worker host."""
