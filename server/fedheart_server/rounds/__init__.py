"""A run as the coordinator conducts it: exchanges, aggregation and checkpoints."""
