"""The event as a JSON body, signed as Standard Webhooks lays down."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
from standardwebhooks import Webhook

from streams.config.hooks import WebhookHook
from streams.errors import UsageError
from streams.events import Event
from streams.hooks.senders.http import HttpSender

# Base64 of 24 bytes or more. The library would skip any other character, and sign with the rest.
_KEY = re.compile(r"(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2,3}=*)?")


class WebhookSender(HttpSender):
    def __init__(self, hook: WebhookHook) -> None:
        keys = hook.secret.reveal().split() if hook.secret else []  # several, while rotating
        if not all(_KEY.fullmatch(key) for key in keys):
            raise UsageError(
                "`secret` must be whsec_ and then at least 24 bytes in base64; "
                "make one with: echo whsec_$(openssl rand -base64 32)"
            )
        self._signers = [Webhook(key) for key in keys]
        super().__init__(hook)

    def send(self, events: Sequence[Event]) -> None:
        (event,) = events
        body = msgspec.json.encode(event)
        now = datetime.now(UTC)
        headers = {"webhook-id": event.id, "webhook-timestamp": str(int(now.timestamp()))}
        if self._signers:
            signatures = (signer.sign(event.id, now, body.decode()) for signer in self._signers)
            headers["webhook-signature"] = " ".join(signatures)
        self._post(self._url, body, headers)
