"""A request as librdkafka's settings, for kcat and confluent-kafka."""

from contract import Request

SETTING_OF_FIELD = {
    "server": "bootstrap.servers",
    "mechanism": "sasl.mechanism",
    "user": "sasl.username",
    "password": "sasl.password",
    "authority": "ssl.ca.location",
}


def connection(request: Request) -> dict[str, str]:
    settings = {name: request[it] for it, name in SETTING_OF_FIELD.items() if it in request}
    return settings | {"security.protocol": "SASL_SSL" if "mechanism" in request else "PLAINTEXT"}


def producing(request: Request) -> dict[str, str]:
    settings = {"enable.idempotence": "true", "compression.type": request.get("codec", "none")}
    if "transaction" in request:
        settings["transactional.id"] = request["transaction"]
    return connection(request) | settings


def consuming(request: Request) -> dict[str, str]:
    settings = {
        "auto.offset.reset": "earliest",
        "check.crcs": "true",
        "fetch.wait.max.ms": "100",
        "isolation.level": request["isolation"],
    }
    if "protocol" in request:
        settings["group.protocol"] = request["protocol"]
    return connection(request) | settings
