"""Swarm optimisers. Each moves and scores its whole population at once."""
