"""Metrics and audits."""
