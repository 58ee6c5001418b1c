"""Durable state: baselines, history, labels, alarms and the outbox."""
