from tests.support.kafka import broker  # noqa: F401
from tests.support.tls import strict_python  # noqa: F401
