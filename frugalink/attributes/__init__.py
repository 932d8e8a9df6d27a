"""Comparison attributes: pure functions from field values, search results and pages to numbers."""
