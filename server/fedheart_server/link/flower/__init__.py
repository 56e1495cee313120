"""The server's adapter: all of its code that uses Flower's internal modules."""
