"""How the certificates of brokers and of hooks' receivers are checked."""

import ssl


def without_strict_profile(context: ssl.SSLContext) -> ssl.SSLContext:
    """Check the chain, the dates and the host name as Java, curl and librdkafka do.

    From 3.13 on, Python also demands every extension that RFC 5280 prescribes. An authority made
    with `openssl req -new -x509` has no key usage extension, and so would be refused.
    """
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
