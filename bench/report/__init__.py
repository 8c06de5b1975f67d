"""Statistics, tables, figures and wandb."""
