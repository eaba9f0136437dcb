# PostgreSQL with pgexact and pgvector. From the top of the source tree:
#
#   docker build -f docker/Dockerfile -t pgexact .
#   docker build -f docker/Dockerfile -t pgexact:cuda --target cuda .
#   docker build -f docker/Dockerfile -t pgexact:extension --target extension .
ARG PG_VERSION=18-bookworm
ARG PACKAGE=cpu-package
ARG CUDA_IMAGE=nvidia/cuda:12.9.1-devel-ubuntu22.04

FROM postgres:${PG_VERSION} AS source
COPY . /source

FROM source AS cpu-package
RUN /source/scripts/package-deb /package

FROM ${CUDA_IMAGE} AS toolkit
FROM source AS cuda-package
COPY --from=toolkit /usr/local/cuda/ /usr/local/cuda/
RUN CMAKE_FLAGS=-DPGEXACT_CUDA=on /source/scripts/package-deb /package

# Only pgexact's files, for a server that mounts them. PACKAGE=cuda-package includes CUDA.
FROM ${PACKAGE} AS extension-tree
RUN dpkg-deb --extract /package/*.deb /unpacked \
  && /source/docker/extension-tree.sh "/unpacked/usr/lib/postgresql/$PG_MAJOR/lib" \
    "/unpacked/usr/share/postgresql/$PG_MAJOR" /tree

FROM scratch AS extension
COPY --from=extension-tree /tree/ /
COPY LICENSE /licenses/pgexact/

FROM postgres:${PG_VERSION} AS server
COPY docker/create-extensions.sh /docker-entrypoint-initdb.d/pgexact.sh
COPY docker/health.sh /usr/local/bin/pgexact-health
COPY docker/install.sh /usr/local/bin/pgexact-install
HEALTHCHECK --interval=30s --timeout=20s --start-period=60s CMD ["pgexact-health"]
CMD ["postgres", "-c", "shared_preload_libraries=pgexact"]

# The worker needs only the host's driver, which NVIDIA's container toolkit supplies.
FROM server AS cuda
RUN --mount=from=cuda-package,source=/package,target=/package \
  pgexact-install /package/*.deb "postgresql-$PG_MAJOR-pgvector" && rm -r /var/lib/apt/lists/*
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM server AS cpu
RUN --mount=from=cpu-package,source=/package,target=/package \
  pgexact-install /package/*.deb "postgresql-$PG_MAJOR-pgvector" && rm -r /var/lib/apt/lists/*
