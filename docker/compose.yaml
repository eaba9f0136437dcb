# POSTGRES_PASSWORD=… docker compose -f docker/compose.yaml up
name: pgexact

services:
  db:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cuda
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set a password}
    ports:
      - 127.0.0.1:5432:5432
    shm_size: 1gb # for PostgreSQL's parallel queries; pgexact does not use it
    volumes:
      - data:/var/lib/postgresql
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

volumes:
  data:
