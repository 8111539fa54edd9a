# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
# The host needs NVIDIA's driver and Container Toolkit.
services:
  worker:
    build:
      args:
        VARIANT: cuda
    environment:
      UGPROMPT_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
