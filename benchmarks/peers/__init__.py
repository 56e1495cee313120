"""Starting fedheart, NVIDIA FLARE and stock Flower alike: a server and sites, over TLS."""
