# From the project's root, with your own host name and monthly traffic budget:
#   RELAY_ROUTE=relay.example.org:25601 RELAY_BUDGET=400GB docker compose -f config/compose.yml up -d
# "npm run test:image" runs this with docker-compose on Podman, and not on Docker's own engine.
services:
  relay:
    build: { context: .., dockerfile: config/Dockerfile }
    restart: unless-stopped
    # A published port can hide the peers' addresses, which limits and hole punching depend on.
    network_mode: host
    environment:
      NODERA_RENDEZVOUS_ADVERTISED_ROUTES: ${RELAY_ROUTE:?the host:port at which peers reach this relay}
      # With 0 there is no budget, and nothing bounds the bill for traffic.
      NODERA_RENDEZVOUS_RELAY_MONTHLY_BYTES: ${RELAY_BUDGET:-0}
      NODERA_RENDEZVOUS_METRICS_BIND_ADDR: 127.0.0.1:9601
    volumes: [state:/data]
    # Above drain_grace_seconds, with time to tell the trackers.
    stop_grace_period: 60s
    ulimits: { nofile: 65536 }
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
volumes:
  state:
