"""Reaching databases and brokers: what outputs and seed sources share."""
