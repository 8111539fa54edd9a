# docker compose up
# docker compose exec api cat /data/api-key    prints the key that the first start made
name: ugprompt

x-ugprompt: &ugprompt
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s # longer than UGPROMPT_DRAIN_SECONDS
  env_file:
    - path: .env # any other UGPROMPT_* setting
      required: false
  environment:
    UGPROMPT_DATA_DIR: /data
    UGPROMPT_DATABASE_URL: postgresql://ugprompt:${POSTGRES_PASSWORD:-ugprompt}@postgres:5432/ugprompt
    UGPROMPT_BROKER_URL: redis://redis:6379/0
    UGPROMPT_API_KEY: ${UGPROMPT_API_KEY:-}
  volumes:
    - data:/data
  networks: [default, backend]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  api:
    <<: *ugprompt
    command: ugprompt-server serve --host 0.0.0.0 --port 8000
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test:
        - CMD
        - python
        - -Pc
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/readyz")
      interval: 5s
      start_period: 2m

  worker:
    <<: *ugprompt
    command: ugprompt-server worker
    healthcheck:
      test: [CMD, pgrep, -f, worker.child] # its trainer process
      interval: 10s
      start_period: 1m

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: ugprompt
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-ugprompt}
      POSTGRES_DB: ugprompt
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [backend]
    healthcheck:
      # Over TCP: the server that runs during the first setup answers only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, ugprompt]
      interval: 2s
      start_period: 1m

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""] # it holds only wake-ups, and lost ones are sent again
    networks: [backend]
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 2s

networks:
  backend:
    internal: true

volumes:
  data:
  postgres:
