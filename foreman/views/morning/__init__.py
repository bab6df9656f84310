"""The morning review and its digest."""
