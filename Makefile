VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PACKAGES ?= ./...
FUZZTIME ?= 10s
PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

BUILD := CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION)'
CACHE := $(or $(MILLRACE_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/millrace)
LINT_VERSION := 2.12.2
LINT_HOME := $(CACHE)/golangci-lint-$(LINT_VERSION)
LINT := $(LINT_HOME)/bin/golangci-lint

.PHONY: build test lint demo bench fuzz corpus soak dist clean

# Both commands, into bin/.
build:
	$(BUILD) -o bin/ ./cmd/...

# The first run installs the servers that the tests start.
test:
	go test -timeout 14m $(PACKAGES)

lint: $(LINT)
	$(LINT) run $(PACKAGES)

# conda-forge's build arrives in seconds; compiling the same version takes minutes.
$(LINT):
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(LINT_HOME) --override-channels --channel conda-forge golangci-lint=$(LINT_VERSION); \
	else \
		GOBIN=$(LINT_HOME)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION); \
	fi

demo: build
	go run ./internal/demo

# For example: make bench ARGS='-rounds 5 clickhouse/trips.csv'
bench: build
	go run ./bench $(ARGS)
	$(if $(ARGS),,go test -tags peers -run '^$$' -bench Peers ./sink/native/internal/wire)

# Every fuzz target in turn, for FUZZTIME each.
fuzz:
	@set -e; for dir in $$(go list -f '{{.Dir}}' $(PACKAGES)); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' $$dir/*_test.go 2>/dev/null); do \
			echo "$$target in $$dir"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s $$dir; \
		done; \
	done

# The packages that have a file behind build tag $(1).
tagged = $(or $(sort $(dir $(shell grep -rlE '^//go:build ([^!]* )?$(1)( |$$)' --include='*_test.go' .))),$(error no test has the build tag $(1)))

# Other projects' test files, from the folder that MILLRACE_CORPUS names.
corpus:
	$(if $(MILLRACE_CORPUS),,$(error set MILLRACE_CORPUS to the folder that holds csv-spectrum, arrow-testing and parquet-testing))
	MILLRACE_CORPUS=$(abspath $(MILLRACE_CORPUS)) go test -tags corpus -count 1 -timeout 30m $(call tagged,corpus)

# The long fault test.
soak:
	go test -tags soak -count 1 -timeout 0 -v $(call tagged,soak)

# Release archives and their checksums, into dist/.
dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=millrace-$(VERSION)-$$platform; \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} $(BUILD) -o dist/$$name/ ./cmd/...; \
		for file in $(wildcard README.md LICENSE config.example.toml); do cp $$file dist/$$name/; done; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz >SHA256SUMS

clean:
	rm -rf bin dist
