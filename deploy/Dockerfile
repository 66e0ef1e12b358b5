# From the top of the repository:
#   docker build -f deploy/Dockerfile -t pg2search .
# With Python, for plugins and `exec` steps:
#   docker build -f deploy/Dockerfile -t pg2search:python --build-arg BASE=python:3.13-slim-bookworm .
ARG BASE=gcr.io/distroless/cc-debian12:nonroot

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked && cp target/release/pg2search /pg2search

FROM ${BASE}
COPY --from=build /pg2search /usr/local/bin/pg2search
WORKDIR /etc/pg2search
USER 65532:65532
ENV PG2SEARCH_LISTEN=0.0.0.0:9780 PYTHONPATH=/etc/pg2search
EXPOSE 9780
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s CMD ["/usr/local/bin/pg2search", "health"]
ENTRYPOINT ["/usr/local/bin/pg2search"]
CMD ["run", "-c", "schema.json"]
