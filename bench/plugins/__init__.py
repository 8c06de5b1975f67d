"""The plugin interfaces, registry and checker."""
