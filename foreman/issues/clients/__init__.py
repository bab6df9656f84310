"""A client for each outside tracker."""
