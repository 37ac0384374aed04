# From the project's root: docker build -f deploy/docker/Dockerfile -t corelane .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin corelane

FROM debian:bookworm-slim
# The user id and the folders are those of the Apache Kafka image.
RUN useradd --uid 1000 --user-group --home-dir /var/lib/kafka corelane \
    && install -d -o corelane -g corelane /var/lib/kafka /var/lib/kafka/data
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/corelane /usr/bin/corelane
COPY deploy/docker/entrypoint /usr/bin/corelane-entrypoint
COPY deploy/docker/server.properties /etc/corelane/server.properties
USER 1000:1000
WORKDIR /var/lib/kafka
VOLUME /var/lib/kafka/data
EXPOSE 9092 9644
CMD ["corelane-entrypoint"]
