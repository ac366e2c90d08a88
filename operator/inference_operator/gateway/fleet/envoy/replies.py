"""The replies of Envoy's own that answer.lua cannot give OpenAI's shape."""

import json
from http import HTTPStatus

from inference_operator.gateway.fleet.envoy.protos import Message, extension

_AS_JSON = {"text_format_source": {"inline_string": "%LOCAL_REPLY_BODY%"}, "content_type": "application/json"}


def local_replies() -> Message:
    """Return the front listener's `local_reply_config`. The first mapper that matches is used."""
    too_large = {"default_value": HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "runtime_key": "too_large"}
    # Envoy sets no response flag for this.
    overloaded = extension(
        "cel",
        "access_loggers.filters.cel.v3.ExpressionFilter",
        expression="response.code_details == 'overload'",
    )
    mappers: list[Message] = [
        # Envoy sends these two before any filter has run.
        {
            "filter": {"status_code_filter": {"comparison": {"op": "EQ", "value": too_large}}},
            "body": _error(
                "invalid_request_error", "headers_too_large", "The request's headers are too large."
            ),
        },
        {
            "filter": {"extension_filter": overloaded},
            "body": _error("server_error", "unavailable", "The gateway is short of memory."),
            "headers_to_add": [{"header": {"key": "retry-after", "value": "10"}}],
        },
        # answer.lua gives a body to each error that is not JSON, and the answer to HEAD may not have one.
        {"filter": {"header_filter": {"header": {"name": ":method", "string_match": {"exact": "HEAD"}}}}},
    ]
    return {"mappers": [each | {"body_format_override": _AS_JSON} for each in mappers]}


def _error(type_: str, code: str, message: str) -> Message:
    error = {"message": message, "type": type_, "param": None, "code": code}
    return {"inline_string": json.dumps({"error": error})}
