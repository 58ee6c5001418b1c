"""The alarm life cycle, limits and sensor health. No I/O."""
