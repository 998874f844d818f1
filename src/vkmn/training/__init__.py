"""Fine-tuning, and the paper's training procedure."""
