"""Networks, model files, inference and evaluation."""
