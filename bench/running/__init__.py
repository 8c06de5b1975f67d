"""Plans a sweep and spreads it over workers."""
