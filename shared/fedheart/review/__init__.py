"""Correcting a results folder in the browser."""
