# From the repository's root: docker build --file deploy/Dockerfile --tag tracelake .
# Add --build-arg FEATURES=cluster for an image that can also be a scheduler or an executor.
FROM rust:1.95-bookworm AS build
ARG FEATURES=""
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo install --locked --path crates/tracelake --features "$FEATURES" --root /installed

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home tracelake \
    && install --directory --owner tracelake --group tracelake /var/lib/tracelake
COPY --from=build /installed/bin/tracelake /usr/local/bin/tracelake
COPY LICENSE /usr/share/doc/tracelake/LICENSE
USER 10001:10001
WORKDIR /var/lib/tracelake
ENV TRACELAKE_LAKE=/var/lib/tracelake/lake
VOLUME /var/lib/tracelake
EXPOSE 4317 4318 5433
ENTRYPOINT ["tracelake"]
# It refuses this address unless TRACELAKE_TOKEN is set.
CMD ["serve", "--listen", "0.0.0.0:4318"]
