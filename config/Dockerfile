# Untested: this file has never been built. From the project's root:
#   docker build -f config/Dockerfile -t nodera-rendezvous .
FROM node:22-slim AS build
WORKDIR /build
COPY package.json package-lock.json tsconfig.json ./
COPY src src
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:22-slim
WORKDIR /app
COPY package.json ./
COPY bin bin
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/dist dist
RUN install -d -o node -g node -m 700 /data
USER node
WORKDIR /data
VOLUME /data
EXPOSE 25601
HEALTHCHECK --timeout=5s CMD ["/app/bin/nodera-rendezvous", "--healthcheck", "127.0.0.1:25601"]
ENTRYPOINT ["/app/bin/nodera-rendezvous"]
