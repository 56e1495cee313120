"""A model's results for new scans: the folder that `predict` writes and `review` reads."""
