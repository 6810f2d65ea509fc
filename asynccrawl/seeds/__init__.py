"""Seed sources: async iterables of Requests. Each is imported on use."""
