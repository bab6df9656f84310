"""Redis without Celery."""

import re

import redis


def redis_client(broker_url: str) -> redis.Redis:
    # Celery's spellings, which redis-py does not know.
    url = broker_url.replace("redis+socket://", "unix://").replace("virtual_host=", "db=")
    url = re.sub(r"(?<=ssl_cert_reqs=)CERT_(\w+)", lambda word: word[1].lower(), url)
    return redis.Redis.from_url(url, protocol=2, socket_connect_timeout=2, socket_timeout=2)


def database_number(broker_url: str) -> int:
    with redis_client(broker_url) as client:
        return int(client.get_connection_kwargs().get("db", 0))
