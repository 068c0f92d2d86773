# Not run: this image has never been built. See docs/deployment.md.
#   docker build -f deploy/Dockerfile -t orefine .

# Bullseye's C library is older than Oracle Linux 9's, so the binary runs there.
FROM rust:1.95-bullseye AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path host/orefine --root /install

FROM oraclelinux:9-slim
# Instant Client comes under Oracle's own licence; read it before you pass this image on.
RUN microdnf install -y oracle-instantclient-release-23ai-el9 \
    && microdnf install -y oracle-instantclient-basic \
    && microdnf clean all \
    && install -d -o 10001 -g 10001 /var/lib/orefine
COPY --from=build /install/bin/orefine /usr/local/bin/orefine
USER 10001:10001
WORKDIR /var/lib/orefine
# Spilled transactions and compiled plugins; neither needs to outlive the container.
ENV TMPDIR=/var/lib/orefine XDG_CACHE_HOME=/var/lib/orefine OREFINE_CONFIG=/etc/orefine/orefine.toml
ENTRYPOINT ["orefine"]
CMD ["run"]
