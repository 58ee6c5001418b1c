"""Turns bytes into readings, feedback and commands. No I/O."""
