"""Baselines, features, learners and labels. No I/O."""
