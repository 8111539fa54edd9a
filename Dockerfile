# docker build -t ugprompt .
# docker build -t ugprompt:cuda --build-arg VARIANT=cuda .
ARG VARIANT=cpu

FROM python:3.11-slim AS python
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt
RUN python -m venv /opt/venv
WORKDIR /src
COPY constraints.txt ./

FROM python AS torch-cpu
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch

# PyPI's torch brings the CUDA libraries along, so the host needs only NVIDIA's driver.
FROM python AS torch-cuda
RUN pip install torch

FROM torch-${VARIANT} AS build
COPY pyproject.toml README.md LICENSE ./
COPY client client
COPY core core
COPY worker worker
COPY app app
RUN pip install ".[molecules]"

FROM python:3.11-slim
# procps has pgrep, for the worker's health check.
RUN apt-get update \
    && apt-get install -y --no-install-recommends procps \
    && rm -r /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home ugprompt \
    && install -d -o ugprompt -m 700 /data
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH UGPROMPT_DATA_DIR=/data NUMBA_CACHE_DIR=/tmp/numba
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
CMD ["ugprompt-server", "serve", "--host", "0.0.0.0", "--port", "8000"]
