"""The fields of Envoy Gateway's API that the sandbox models. An object with any other is refused."""

from collections.abc import Iterator

from inference_operator.kube.kinds import Object

ANY = None  # any value. A set lists the values that are modelled, and a dict the fields.


def _fields(*names: str, **nested: object) -> dict:
    return dict.fromkeys(names, ANY) | nested


_SECRET = _fields("name", group={""}, kind={"Secret"})
_KEEPALIVE = _fields("idleTime", "interval", "probes")
_TARGETS = {
    "targetRefs": _fields("group", "name", "sectionName", kind={"Gateway", "HTTPRoute"}),
    "targetSelectors": _fields("group", "matchLabels", "matchExpressions", kind={"Gateway", "HTTPRoute"}),
}
_HEADER = _fields("name", "value")

MODELLED = {
    "EnvoyProxy": _fields(
        bootstrap=_fields("value", type={"Merge"}),
        shutdown=_fields("drainTimeout", "healthCheckFailureDelay", "minDrainDuration"),
        provider=_fields(
            type={"Kubernetes"},
            kubernetes=_fields(
                envoyPDB=_fields("maxUnavailable", "minAvailable"),
                envoyService=_fields(
                    "type",
                    "annotations",
                    "labels",
                    "externalTrafficPolicy",
                    "loadBalancerSourceRanges",
                    "loadBalancerClass",
                ),
                envoyDeployment=_fields(
                    "replicas",
                    container=_fields("image", "imageRepository", "resources"),
                    pod=_fields(
                        "nodeSelector",
                        "tolerations",
                        "affinity",
                        "topologySpreadConstraints",
                        "priorityClassName",
                    ),
                ),
            ),
        ),
    ),
    "Gateway": _fields(
        "gatewayClassName",
        infrastructure=_fields(parametersRef=_fields("group", "name", kind={"EnvoyProxy"})),
        listeners=_fields(
            "name",
            "port",
            "hostname",
            protocol={"HTTP", "HTTPS"},
            tls=_fields(mode={"Terminate"}, certificateRefs=_SECRET),
            allowedRoutes=_fields("namespaces"),
        ),
    ),
    "HTTPRoute": _fields(
        parentRefs=_fields("group", "name", "namespace", "sectionName", kind={"Gateway"}),
        rules=_fields(
            "name",
            matches=_fields(
                "method",
                path=_fields("value", type={"PathPrefix", "Exact"}),
                headers=_fields("name", "value", type={"Exact", "RegularExpression"}),
            ),
            filters=_fields(
                type={"URLRewrite", "RequestHeaderModifier"},
                urlRewrite=_fields(path=_fields("type", "replacePrefixMatch", "replaceFullPath")),
                requestHeaderModifier=_fields("remove", set=_HEADER, add=_HEADER),
            ),
            backendRefs=_fields("name", "port", "weight", group={""}, kind={"Service"}),
            timeouts=_fields("request"),
        ),
    ),
    "SecurityPolicy": _fields(
        **_TARGETS,
        apiKeyAuth=_fields(
            "sanitize", "forwardClientIDHeader", credentialRefs=_SECRET, extractFrom=_fields("headers")
        ),
    ),
    "ClientTrafficPolicy": _fields(
        **_TARGETS,
        connection=_fields("bufferLimit", connectionLimit=_fields("maxConnectionDuration")),
        headers=_fields(
            xForwardedClientCert=_fields(mode={"Sanitize", "SanitizeSet"}),
            withUnderscoresAction={"RejectRequest", "DropHeader"},
        ),
        tcpKeepalive=_KEEPALIVE,
        timeout=_fields(http=_fields("streamIdleTimeout", "idleTimeout")),
        http2=_fields(
            "maxConcurrentStreams",
            "initialStreamWindowSize",
            "initialConnectionWindowSize",
            "onInvalidMessage",
        ),
        tls=_fields(
            "alpnProtocols",
            minVersion={"1.2", "1.3"},
            clientValidation=_fields(
                caCertificateRefs=_fields("name", group={""}, kind={"Secret", "ConfigMap"})
            ),
        ),
    ),
    "BackendTrafficPolicy": _fields(
        **_TARGETS,
        circuitBreaker=_fields(
            "maxConnections", "maxPendingRequests", "maxParallelRequests", "maxParallelRetries"
        ),
        tcpKeepalive=_KEEPALIVE,
        timeout=_fields(
            http=_fields("requestTimeout", "connectionIdleTimeout"), tcp=_fields("connectTimeout")
        ),
        healthCheck=_fields(
            "panicThreshold",
            active=_fields(
                "timeout", "interval", "unhealthyThreshold", "healthyThreshold", type={"TCP"}, tcp={}
            ),
        ),
        retry=_fields("numRetries", retryOn=_fields("triggers", "httpStatusCodes")),
    ),
}


def unmodelled(kind: str, item: Object) -> str | None:
    """Return a message that names the object's fields that are not modelled, if it has any."""
    found = sorted(set(_unknown(item.get("spec", {}), MODELLED[kind], "spec")))
    return f"The sandbox does not model {', '.join(found)} of a {kind}." if found else None


def _unknown(value: object, modelled: object, path: str) -> Iterator[str]:
    if modelled is ANY:
        return
    if isinstance(value, list):
        for item in value:
            yield from _unknown(item, modelled, path)
    elif isinstance(modelled, set):
        if value not in modelled:
            yield f"{path}={value}"
    else:
        for key, item in value.items():
            yield from (
                _unknown(item, modelled[key], f"{path}.{key}") if key in modelled else [f"{path}.{key}"]
            )
