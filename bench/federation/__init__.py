"""Clients, rounds, recorders and cost metering."""
