"""The analyses of `vkmn analyse`."""
