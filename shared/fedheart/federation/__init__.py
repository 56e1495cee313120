"""What the coordinator and the hospitals share: messages, transport and privacy."""
