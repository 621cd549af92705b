from tests.support.registry import registry  # noqa: F401
