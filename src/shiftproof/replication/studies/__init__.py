"""Experiments that go beyond the two sources."""
