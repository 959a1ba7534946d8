"""Fine-tuning Surgformer with the Trainer."""
