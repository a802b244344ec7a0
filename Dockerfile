# The image that the Helm chart runs: docker build -t REGISTRY/paddock:TAG .
ARG GO_IMAGE=golang:1.26
FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/ ./cmd/paddock ./cmd/paddock-cluster

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/bin/
USER 61001:61001
ENTRYPOINT ["/usr/bin/paddock-cluster"]
