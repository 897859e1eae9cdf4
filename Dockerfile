FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path runtime --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/lockgate lockgate
COPY --from=build /usr/local/bin/lockgate /usr/local/bin/
USER 10001
# The embedded log is kept here, in lockgate-data. A worker on Kafka stores nothing.
WORKDIR /var/lib/lockgate
VOLUME /var/lib/lockgate
EXPOSE 8083
ENTRYPOINT ["lockgate"]
# It starts only with credentials, such as LOCKGATE_TOKEN.
CMD ["run", "--listen", "0.0.0.0:8083"]
