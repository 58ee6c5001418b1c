"""Work on files instead of live messages: reading tables, replaying and training."""
