# A fleet on one Docker host. It wants three passwords and an invite in .env: see docs/deploying.md.
name: opsee-foreman

# The servers have no TLS, and no port outside their own network.
x-servers: &servers
  OPSEE_DATABASE_URL: postgresql://opsee:${POSTGRES_PASSWORD:?set it in docker/.env}@postgres/opsee?sslmode=disable
  OPSEE_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in docker/.env}@redis

x-checked: &checked
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 2m

x-foreman: &foreman
  build:
    context: ..
    dockerfile: docker/Dockerfile
  # The Accounts' keys, code hosts' tokens, and any OPSEE_* setting.
  env_file:
    - path: secrets.env
      required: false
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    control: {condition: service_healthy}
  healthcheck:
    <<: *checked
    test: [CMD, opsee, foreman, service, status, --check]

services:
  postgres:
    image: postgres:16
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: opsee
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
    networks: [servers]
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      <<: *checked
      test: [CMD, pg_isready, --host=localhost, --username=opsee]

  redis:
    image: redis:7
    user: redis
    # It carries only wake-ups, so it saves nothing. Its password stays off the command line.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        save ""
        requirepass "`printenv REDISCLI_AUTH`"
        END
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in docker/.env}
    networks: [servers]
    restart: unless-stopped
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  control:
    <<: *foreman
    command:
      [with-certificate, opsee, foreman, up, --no-worker, --api, "0.0.0.0:7443", --dashboard, "0.0.0.0:8080"]
    environment: *servers
    networks: [default, servers]
    volumes: ["control:/home/foreman/.opsee"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}

  # It has none of the servers' passwords. Its volume keeps the credential that it got for the invite.
  worker:
    <<: *foreman
    command: [opsee, foreman, worker, --all-accounts, --join, "${INVITE:-}"]
    volumes: ["worker:/home/foreman/.opsee"]
    shm_size: 1gb

  flower:
    <<: *foreman
    command:
      [with-certificate, /opt/opsee/bin/python, -P, -m, cli.daemon, flower, "0.0.0.0:5555", --ready, ready]
    env_file: []
    environment:
      <<: *servers
      OPSEE_FLOWER_PASSWORD: ${FLOWER_PASSWORD:?set it in docker/.env}
    networks: [servers]
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *checked
      test: [CMD, curl, --fail, --silent, --insecure, "https://127.0.0.1:5555/healthcheck"]

networks:
  servers:

volumes:
  postgres:
  control:
  worker:
