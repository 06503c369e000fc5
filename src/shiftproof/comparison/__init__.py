"""Compare the methods on a table: read it, split it, fit, and summarise held-out risks."""
