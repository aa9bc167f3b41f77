# One image for all four services. `relay up` is its default, and Kubernetes passes `serve <service>`.

FROM node:22-bookworm-slim AS editor
WORKDIR /source/services/gateway/editor
COPY services/gateway/editor/package.json services/gateway/editor/package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY proto /source/proto
COPY services/gateway/editor ./
RUN npm run build

FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
# This stage has no Node.js, so the wheel takes the bundle as it finds it.
COPY --from=editor /source/services/gateway/relay/gateway/bundle services/gateway/relay/gateway/bundle
RUN python -m venv /opt/relay && /opt/relay/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ffmpeg fonts-dejavu-core tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp relay \
    && install --directory --owner relay --group relay /data
COPY --from=build /opt/relay /opt/relay
ENV PATH=/opt/relay/bin:$PATH
ENV RELAY_DATA=/data
ENV RELAY_HTTP=0.0.0.0:8787
ENV RELAY_GRPC=0.0.0.0:8788
USER 10001:10001
EXPOSE 8787 8788
# tini reaps the children that a workflow's commands leave behind.
ENTRYPOINT ["tini", "--", "relay"]
CMD ["up"]
