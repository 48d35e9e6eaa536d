# Both commands, static, on an empty root:
#   docker build -t millrace .
#   docker run -v ./config.toml:/etc/millrace/config.toml:ro millrace
#   docker run -v ./data:/data:ro millrace bulkload /data/trips.csv --to URL --table trips

# Any image with Go, CA roots and time zones in Debian's places will do.
ARG BUILDER=golang:1.26
FROM ${BUILDER} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /out/usr/local/bin/ ./cmd/... \
 && mkdir -p /out/etc/ssl/certs /out/usr/share /out/tmp \
 && chmod 1777 /out/tmp \
 && cp /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ \
 && cp -R /usr/share/zoneinfo /out/usr/share/ \
 && echo 'millrace:x:65532:65532::/tmp:/sbin/nologin' > /out/etc/passwd

FROM scratch
COPY --from=build /out/ /
ENV PATH=/usr/local/bin
USER 65532:65532
WORKDIR /tmp
EXPOSE 9464
CMD ["ingestd", "run", "--config", "/etc/millrace/config.toml"]
