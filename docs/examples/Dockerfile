# qi without Python. Build it from the top of the repository: docker build -t qi -f docs/examples/Dockerfile .
FROM rust:1-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY qi qi
COPY qi-tui qi-tui
COPY docs docs
COPY tests tests
RUN cargo install --locked --no-default-features --path qi --root /built

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates git && rm -rf /var/lib/apt/lists/*
COPY --from=build /built/bin/qi /usr/local/bin/qi
# Any user may be given with --user, so anyone can write to the home folder.
RUN install -d -m 1777 /home/qi /project
ENV HOME=/home/qi
USER 1000:1000
WORKDIR /project
ENTRYPOINT ["qi"]
