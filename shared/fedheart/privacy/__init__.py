"""Secure aggregation, and differential privacy for patients."""
