SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := help
# Each step keeps every core busy, and a benchmark needs the machine to itself.
.NOTPARALLEL:

# One setting for every build, so that Kubernetes is compiled once.
export CGO_ENABLED := 0

# Tools live outside the checkout, so that every clone and worktree shares them.
export TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/belay-tools
export PATH := $(TOOLS)/bin:$(PATH)

MODULES := . hack/tools sandbox
required = $(shell awk '$$1 == "$(2)" { print $$2; exit }' $(1)/go.mod)
CONTROLLER_GEN := $(TOOLS)/controller-gen-$(call required,hack/tools,sigs.k8s.io/controller-tools)
# Without this the API server calls itself v0.0.0, and Helm refuses to install charts in it.
SANDBOX_LDFLAGS := -X k8s.io/component-base/version.gitVersion=$(call required,sandbox,k8s.io/kubernetes)
GENERATED := api charts/belay/crds charts/belay/values.schema.json docs/reference
# `make lint` runs go vet, which would otherwise analyse all of Kubernetes before the first test.
GO_TEST := go test -vet=off
GO_BENCH := $(GO_TEST) -run '^$$' -timeout 0 -bench
# End-to-end tests mostly wait, so many run at once. They use programs that the test cache cannot see.
E2E_FLAGS := -count=1 -p 2 -parallel 64 -timeout 40m

# Narrow a test run: make test-e2e E2E=./e2e/install RUN=Uninstall
E2E ?= ./...
RUN ?=
# Passed to demo, sandbox, bench-planner and soak.
ARGS ?=
# Real prices for the planner's benchmarks. Without them, it makes instance types up.
CATALOG ?=
# For dist. Without VERSION, git describes the commit.
VERSION ?=
IMAGE ?= belay
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' Makefile

.PHONY: build
build: ## Build bin/belay.
	@hack/build bin/belay . ./cmd/belay
	@ln -sf belay bin/kubectl-belay

.PHONY: build-sandbox
build-sandbox: build
	@hack/need helm
	@hack/build bin/belay-sandbox sandbox -ldflags '$(SANDBOX_LDFLAGS)' ./cmd/belay-sandbox

.PHONY: demo
demo: build-sandbox ## Rotate a fleet in a local cluster, beside what plain expiry does to it.
	@bin/belay-sandbox demo $(ARGS)

.PHONY: sandbox
sandbox: build-sandbox ## Run a local cluster with Karpenter and Belay, and print its kubeconfig.
	@bin/belay-sandbox up $(ARGS)

.PHONY: test
test: test-unit test-e2e ## Run every test.

.PHONY: test-unit
test-unit: ## Run the tests that need no cluster.
	@hack/need chromium helm kubectl promtool redis-server
	$(GO_TEST) -run '$(RUN)' ./...
	cd hack/tools && $(GO_TEST) -run '$(RUN)' ./...

.PHONY: test-e2e
test-e2e: build-sandbox ## Run the tests that start local clusters.
	@hack/need kubectl redis-server
	cd sandbox && $(GO_TEST) $(E2E_FLAGS) -run '$(RUN)' $(E2E)

.PHONY: bench
bench: bench-rotation bench-memory bench-input bench-liveconfig bench-planner ## Run the benchmarks of docs/benchmarks, or one by its name: bench-memory.

.PHONY: bench-rotation
bench-rotation: build-sandbox
	bin/belay-sandbox bench rotation

.PHONY: bench-memory
bench-memory: build-sandbox
	bin/belay-sandbox bench memory

.PHONY: bench-input
bench-input:
	$(GO_BENCH) Read ./internal/source

.PHONY: bench-liveconfig
bench-liveconfig:
	@hack/need redis-server
	$(GO_BENCH) Apply -benchtime 3x ./internal/cli/configcmd

.PHONY: bench-planner
bench-planner:
	go -C sandbox run ./planbench $(if $(CATALOG),-catalog '$(abspath $(CATALOG))') $(ARGS)

.PHONY: soak
soak: build-sandbox ## Rotate 200 nodes while the leader is killed at random, and consolidate a fleet.
	cd sandbox && $(GO_TEST) -tags soak -count=1 -p 1 -timeout 0 -v -run Soak ./... $(ARGS)

.PHONY: lint
lint: ## Run golangci-lint and go vet on every module, tests and build tags included.
	@hack/need golangci-lint
	@hack/lint $(MODULES)

.PHONY: generate
generate: $(CONTROLLER_GEN) ## Regenerate deepcopy code and the CRDs from api/.
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:artifacts:config=charts/belay/crds

.PHONY: docs
docs: generate ## Regenerate docs/reference, and the policies' part of the chart's values schema.
	go run ./hack/refgen

.PHONY: verify
verify: ## Fail if a generated file or a go.mod is out of date.
	@hack/unchanged '$(MAKE) --no-print-directory docs' $(GENERATED)
	@for module in $(MODULES); do go -C $$module mod tidy -diff || { echo "Run go mod tidy in $$module." >&2; exit 1; }; done

.PHONY: dist
dist: ## Build archives, images, the chart and a manifest into dist/.
	@hack/need helm
	rm -rf dist
	go -C hack/tools run ./dist -source '$(CURDIR)' -out '$(CURDIR)/dist' -version '$(VERSION)' -image '$(IMAGE)' -platforms '$(PLATFORMS)'

.PHONY: clean
clean: ## Remove bin/ and dist/.
	rm -rf bin dist

$(CONTROLLER_GEN):
	go -C hack/tools build -o $@ sigs.k8s.io/controller-tools/cmd/controller-gen
