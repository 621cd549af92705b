"""One sender for each type of hook. A sender tries once; the worker owns the retries."""

from streams.config import hooks
from streams.config.settings import Settings
from streams.errors import UsageError
from streams.hooks.records import OutboxRecords
from streams.hooks.senders.base import Sender


def make_sender(name: str, settings: Settings, records: OutboxRecords) -> Sender:
    """Reveal the hook's secrets and check what can be checked without sending anything."""
    try:
        return _make(name, settings, records)
    except UsageError as error:
        raise UsageError(f"hook {name!r}: {error}") from None


def _make(name: str, settings: Settings, records: OutboxRecords) -> Sender:
    # Each library is loaded only if a hook needs it.
    match hook := settings.hooks[name]:
        case hooks.WebhookHook():
            from streams.hooks.senders.webhook import WebhookSender

            return WebhookSender(hook)
        case hooks.AlertmanagerHook():
            from streams.hooks.senders.alertmanager import AlertmanagerSender

            return AlertmanagerSender(name, hook, records)
        case hooks.AppriseHook():
            from streams.hooks.senders.apprise import AppriseSender

            return AppriseSender(name, hook, records)
        case hooks.CommandHook():
            from streams.hooks.senders.command import CommandSender

            return CommandSender(hook)
        case hooks.KafkaHook():
            from streams.hooks.senders.kafka import KafkaSender

            return KafkaSender(hook, settings.kafka)
