"""Cine CMR: ventricles, their function, and the ARVC criteria."""
