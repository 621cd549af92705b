import jsonschema
import openapi_spec_validator
import pytest

from streams.web.routes import endpoints
from tests.support.served import Served, outage, rewards

CONFIG = """
[experiments.listed]
arms = ["a", "b"]
[experiments.tuned]
policy = "stroquool"
options = { box = [[0, 10]] }
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("openapi"), CONFIG) as served:
        served.start_shard()
        served.feed(outage("broken") + rewards("a", [1, 0], "timeless"))
        yield served


@pytest.fixture(scope="module")
def description(served):
    return served.http.get("/openapi.json").json()


def test_it_is_valid_and_has_every_route(served, description):
    openapi_spec_validator.validate(description)
    described = {(path, m.upper()) for path, item in description["paths"].items() for m in item}
    assert described == {
        (each.path, each.method) for each in endpoints(served.daemon, served.web.reloader)
    }


@pytest.mark.parametrize("name", ["broken", "timeless", "listed", "tuned", "unknown"])
@pytest.mark.parametrize("query", ["", "?mistake=1"])
def test_real_answers_are_as_described(served, description, name, query):
    schemas = description["components"]["schemas"]
    closed = {key: each | {"additionalProperties": False} for key, each in schemas.items()}
    for path, item in description["paths"].items():
        for method, operation in item.items():
            answer = served.http.request(method, path.replace("{name}", name) + query)
            content = operation["responses"][str(answer.status_code)]["content"]
            media_type = answer.headers["content-type"].partition(";")[0]
            body = answer.json() if media_type == "application/json" else answer.text
            schema = content[media_type]["schema"] | {"components": {"schemas": closed}}
            jsonschema.Draft202012Validator(schema).validate(body)
