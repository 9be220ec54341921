# docker build --build-arg BIB_COMMIT="$(git rev-parse HEAD)" --tag bib .
# Add the toolchains that your project's checks need in an image built on this one.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock build.rs ./
COPY src src
ARG BIB_COMMIT
RUN cargo build --locked --release

FROM node:24-bookworm-slim
# Debian's mirrors keep only the latest version of a package, so a pinned one would soon be gone.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git git-lfs openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/bib bib
ARG AGENT=@agentclientprotocol/codex-acp
ARG AGENT_VERSION=2.14.1
RUN npm install --global "$AGENT@$AGENT_VERSION" && npm cache clean --force
COPY --from=build /source/target/release/bib /usr/local/bin/bib

USER 10001
WORKDIR /var/lib/bib
VOLUME /var/lib/bib
ENTRYPOINT ["tini", "--", "bib"]
CMD ["--help"]
