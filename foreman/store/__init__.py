"""Postgres, the only truth. Lock order: the schedule, then a Run, then its rows."""
