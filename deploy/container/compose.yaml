# A coordinator and one worker, for this machine's users alone. docs/install.md says how to open it to a lab.

x-image: &image
  image: wheelfarm
  build:
    context: ../..
    dockerfile: deploy/container/Containerfile
  init: true
  restart: unless-stopped

services:
  coordinator:
    <<: *image
    command: >-
      wheelfarm-coordinator --state /var/lib/wheelfarm --config /etc/wheelfarm/compose.toml
      --grpc 0.0.0.0:7070 --http 0.0.0.0:7071 --insecure
    ports: ["127.0.0.1:7070:7070", "127.0.0.1:7071:7071"]
    volumes: ["farm:/var/lib/wheelfarm", "./coordinator.toml:/etc/wheelfarm/compose.toml:ro"]

  worker:
    <<: *image
    command: >-
      wheelfarm-worker --state /var/lib/wheelfarm-worker --name container
      --coordinator coordinator:7070 --token-file /var/lib/wheelfarm/worker.token
    depends_on: [coordinator]
    volumes: ["farm:/var/lib/wheelfarm:ro", "worker:/var/lib/wheelfarm-worker"]
    # The sandbox makes namespaces and mounts a /proc, which the engine's defaults forbid.
    security_opt:
      - seccomp=unconfined
      - apparmor=${WHEELFARM_APPARMOR:-unconfined}
      - ${WHEELFARM_UNMASK_PROC:-systempaths=unconfined}
    privileged: ${WHEELFARM_PRIVILEGED:-false}
    stop_grace_period: 1m

# These names do not depend on the directory that the file is in.
volumes:
  farm:
    name: wheelfarm_farm
  worker:
    name: wheelfarm_worker
