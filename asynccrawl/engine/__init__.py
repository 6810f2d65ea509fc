"""Wiring the stages together. Only this package knows them all."""
