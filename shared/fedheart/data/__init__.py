"""Reading a hospital's scans, labels and case tables."""
