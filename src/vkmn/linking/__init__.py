"""Entity linking: finds the thing that a question refers to, from its text or its image."""
