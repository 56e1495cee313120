"""Adapting a model to one site, and saying whether that helped."""
