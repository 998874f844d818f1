"""From an image, a question and facts to the input tensors of the memory network."""
