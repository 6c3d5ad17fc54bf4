# PostgreSQL, two replicas and nginx. First run deploy/make-secrets; docs/operations.md has the rest.

x-replica: &replica
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  environment:
    POLYARM_DATABASE_URL: postgresql://polyarm:${POSTGRES_PASSWORD:?run deploy/make-secrets}@postgres/polyarm
    POLYARM_ADMIN_KEYS: ${POLYARM_ADMIN_KEYS:?run deploy/make-secrets}
    POLYARM_APP_KEYS: ${POLYARM_APP_KEYS:?run deploy/make-secrets}
    POLYARM_READ_KEYS: ${POLYARM_READ_KEYS:?run deploy/make-secrets}
    POLYARM_KEYS_FILE: ${POLYARM_KEYS_FILE:-}
    POLYARM_PUBLIC_KEYS: ${POLYARM_PUBLIC_KEYS:-}
    POLYARM_ORIGINS: ${POLYARM_ORIGINS:-}
    POLYARM_KEEP_SECONDS: ${POLYARM_KEEP_SECONDS:-}
    POLYARM_EXPERIMENT_METRICS: ${POLYARM_EXPERIMENT_METRICS:-false}
    POLYARM_WEBHOOK_URL: ${POLYARM_WEBHOOK_URL:-}
    POLYARM_WEBHOOK_SECRET: ${POLYARM_WEBHOOK_SECRET:-}
  volumes:
    # The folder, since a mounted file would stay as it was when an editor replaces it.
    - ./deploy/secrets/keys:/keys:ro
  depends_on:
    postgres:
      condition: service_healthy
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from http.client import HTTPConnection as C; c = C("127.0.0.1:8000"); c.request("GET", "/readyz"); exit(c.getresponse().status != 200)
    interval: 5s
    timeout: 10s
    start_period: 30s

services:
  postgres:
    image: postgres:15.18-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: polyarm
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-secrets}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the temporary server of the first start listens on a socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=polyarm]
      interval: 5s
      start_period: 30s

  # nginx looks a name up only when it starts, so a replica keeps its address when it is replaced.
  replica-1:
    <<: *replica
    networks:
      default:
        ipv4_address: ${POLYARM_NETWORK:-172.29.87}.11

  replica-2:
    <<: *replica
    networks:
      default:
        ipv4_address: ${POLYARM_NETWORK:-172.29.87}.12

  proxy:
    image: nginx:1.28.0-alpine
    restart: unless-stopped
    ports:
      - ${POLYARM_PUBLISH:-127.0.0.1:8000}:8000
    environment:
      LISTEN: "8000"
      REPLICA_1: ${POLYARM_NETWORK:-172.29.87}.11:8000
      REPLICA_2: ${POLYARM_NETWORK:-172.29.87}.12:8000
      POLYARM_PUBLIC_KEYS: ${POLYARM_PUBLIC_KEYS:-}
    volumes:
      - ./deploy/nginx.conf.template:/etc/nginx/templates/default.conf.template:ro
    depends_on:
      replica-1:
        condition: service_healthy
      replica-2:
        condition: service_healthy
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8000/readyz"]
      interval: 5s

  simulator:
    build: .
    profiles: [simulator]
    init: true
    environment:
      ADMIN_KEYS: ${POLYARM_ADMIN_KEYS:?run deploy/make-secrets}
    entrypoint:
      - sh
      - -c
      - POLYARM_API_KEY=$${ADMIN_KEYS%%,*} exec polyarm simulate --url http://proxy:8000 "$$@"
      - simulator
    depends_on:
      proxy:
        condition: service_healthy

networks:
  # It must not be internal, or the replicas could not reach a webhook.
  default:
    ipam:
      config:
        - subnet: ${POLYARM_NETWORK:-172.29.87}.0/24
          ip_range: ${POLYARM_NETWORK:-172.29.87}.128/25

volumes:
  postgres:
