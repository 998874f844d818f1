"""The records of the user's things, and the cells that a question addresses."""
