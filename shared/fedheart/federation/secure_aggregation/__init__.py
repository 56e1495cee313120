"""Summing model updates so that no one sees a single hospital's."""
