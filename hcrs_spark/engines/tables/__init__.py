"""Delta and Iceberg tables: read a snapshot, and replace all rows in one commit."""
