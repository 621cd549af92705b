"""Carries checkpointed events out: outbox -> a mailbox per hook -> its courier -> a sender."""
