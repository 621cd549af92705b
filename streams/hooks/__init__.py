"""Delivers checkpointed events: the outbox -> a queue for each hook -> its worker -> a sender."""
