# From the project's root:
#   docker build -f config/Dockerfile -t nodera-rendezvous .
# Podman and Buildah also need "--format docker", or they drop the HEALTHCHECK.
# "npm run test:image" builds and runs this with Podman, on a base made from Debian's packages.
# It tests neither Docker's own engine nor the default base.

# Any image with Node, npm and a user named node.
ARG BASE=docker.io/library/node:22-slim

FROM $BASE AS build
WORKDIR /build
COPY package.json package-lock.json tsconfig.json ./
COPY src src
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM $BASE
WORKDIR /app
COPY package.json ./
COPY bin bin
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/dist dist
RUN ln -s /app/bin/nodera-rendezvous /usr/local/bin/ && install -d -o node -g node -m 700 /data
USER node
WORKDIR /data
VOLUME /data
EXPOSE 25601
HEALTHCHECK --timeout=5s CMD ["nodera-rendezvous", "--healthcheck", "127.0.0.1:25601"]
ENTRYPOINT ["nodera-rendezvous"]
