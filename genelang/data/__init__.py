"""Files to checked snapshots and traces."""
