"""Phantom fetuses in both views, for the demo and for tests. They are drawings, not simulations."""
