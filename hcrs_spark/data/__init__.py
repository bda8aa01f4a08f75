"""Transactions in Arrow batches: find their items, delete some, and check the other columns."""
