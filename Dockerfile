# Any image that has Python 3.11 or newer with venv, glibc and CA certificates.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS helm
ARG HELM_VERSION=4.2.0
COPY requirements.lock /tmp/
# conda-forge's build: the one that the tests run. It is a static binary, and rattler checks its SHA-256.
# rattler sometimes crashes as Python shuts down, which os._exit skips.
RUN python3 -m venv /tmp/fetch \
    && /tmp/fetch/bin/pip install --no-cache-dir --constraint /tmp/requirements.lock py-rattler \
    && /tmp/fetch/bin/python -c "import asyncio, os, rattler; \
records = asyncio.run(rattler.solve(['conda-forge'], ['kubernetes-helm==${HELM_VERSION}'], \
virtual_packages=rattler.VirtualPackage.detect())); \
asyncio.run(rattler.install(records, target_prefix='/opt/helm', show_progress=False)); \
os._exit(0)"

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY LICENSE README.md pyproject.toml requirements.lock ./
COPY operator operator
RUN python3 -m venv /opt/operator \
    && /opt/operator/bin/pip install --no-cache-dir --constraint requirements.lock . \
    && /opt/operator/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title=inference-operator org.opencontainers.image.licenses=Apache-2.0
COPY --from=helm /opt/helm/bin/helm /usr/local/bin/helm
COPY --from=build /opt/operator /opt/operator
# /tmp is the one place that the chart makes writable.
ENV PATH=/opt/operator/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp USER=operator PYTHONUNBUFFERED=1
# Each of the SDKs' threads would otherwise grow a heap of its own, though they mostly wait.
ENV MALLOC_ARENA_MAX=1
# Each TLS connection has a buffer of 256 KiB. Mapped apart from the heap, only the part in use takes memory.
ENV MALLOC_MMAP_THRESHOLD_=200000
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["inference-operator"]
CMD ["run"]
