"""A site's end of the network: joining, and the node that takes the server's requests."""
