"""The `[registry]` section: the Schema Registry that holds the schemas of a topic's messages."""

from urllib.parse import urlsplit

from streams.config.hooks import is_http_url
from streams.config.kafka import Tls
from streams.config.section import Seconds, Secret, Section, Text


class Registry(Section, frozen=True):
    url: Text
    username: Text | None = None
    password: Secret | None = None
    token: Secret | None = None  # sent as a bearer token
    tls: Tls | None = None
    timeout_seconds: Seconds = 10.0

    def __post_init__(self) -> None:
        if not is_http_url(self.url) or set(self.url) & set("?#, "):
            raise ValueError("`url` must be one URL, like https://HOST[:PORT][/PATH]")
        if "@" in urlsplit(self.url).netloc:
            raise ValueError("a login does not belong in `url`: give `username` and `password`")
        if (self.username is None) != (self.password is None):
            raise ValueError("`username` and `password` go together")
        if self.token and self.password:
            raise ValueError("give either `token`, or `username` and `password`")
        if self.tls and urlsplit(self.url).scheme != "https":
            raise ValueError("`tls` needs a `url` that begins with https://")
