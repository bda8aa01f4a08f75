"""Visits, whose events have an order, and the patterns that keep it."""
