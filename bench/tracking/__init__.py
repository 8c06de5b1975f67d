"""Sends records and studies to Weights & Biases, and defines its dashboard."""
