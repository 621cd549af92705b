"""Logins to Amazon MSK by IAM. kafka-python signs them, with credentials that botocore finds."""

import os
import re
import threading
from functools import cache
from typing import Any

from kafka.errors import KafkaConnectionError
from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.msk import AwsMskIamClient, SaslMechanismAwsMskIam

from streams.errors import UsageError

try:
    import botocore.session
    from botocore.exceptions import BotoCoreError, ClientError, ProfileNotFound
except ImportError:
    raise UsageError('AWS_MSK_IAM needs the extra: pip install "rearm[aws]"') from None

_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")
_session = cache(botocore.session.Session)  # it renews temporary credentials by itself
_session_lock = threading.Lock()


def signer(host: str) -> AwsMskIamClient:
    """Raise `UsageError` if the set-up is incomplete, or `KafkaConnectionError` if AWS fails."""
    try:
        with _session_lock:
            found, configured = (
                _session().get_credentials(),
                _session().get_config_variable("region"),
            )
        keys = found and found.get_frozen_credentials()
    except ProfileNotFound as error:
        raise UsageError(f"AWS_MSK_IAM: {error}") from None
    except (BotoCoreError, ClientError) as error:
        raise KafkaConnectionError(f"cannot get credentials from AWS: {error}") from None
    if not keys:
        raise UsageError(
            "AWS_MSK_IAM found no credentials: give the machine or pod a role, or set "
            "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    named = _MSK_HOST.search(host)
    region = named[1] if named else os.environ.get("AWS_REGION") or configured
    if not region:
        raise UsageError(f"AWS_MSK_IAM cannot tell the region of {host}: set AWS_REGION")
    return AwsMskIamClient(host, keys.access_key, keys.secret_key, region, keys.token)


class _Mechanism(SaslMechanismAwsMskIam):  # type: ignore[misc]
    """The original looks for credentials anew at each connection, and ignores AWS_REGION."""

    def _build_client(self) -> Any:
        try:
            return signer(self.host)
        except UsageError as error:  # the client retries only after errors of its own
            raise KafkaConnectionError(str(error)) from None


register_sasl_mechanism("AWS_MSK_IAM", _Mechanism, overwrite=True)
