"""Pooling metrics over sites that are too small to report alone. docs/privacy.md has the method."""
