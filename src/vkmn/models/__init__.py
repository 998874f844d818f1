"""The memory network and the proposer, with their inputs, settings and saved files."""
