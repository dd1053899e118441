# One set of build flags, so that everything shares one build cache.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath

KUBERNETES := v1.37.2
GOLANGCI_LINT := v2.12.2
APIDIFF := v0.0.0-20261121134650-e1094eeca1b5
HELM := v4.3.2
# The last release, which test-release upgrades from.
RELEASED := 55a3a5b
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X github.com/muster-scheduler/muster/pkg/internal/version.release=$(VERSION)
IMAGE ?= muster-scheduler:dev
ARCH ?= $(shell go env GOARCH)
PLATFORMS ?= $(shell go env GOOS)/$(ARCH)
SEED ?= 1
SEEDS ?= 3
FUZZTIME ?= 1m
OPERATORS ?= $(patsubst test/operators/%/go.mod,%,$(wildcard test/operators/*/go.mod))
CONTROL_PLANE := etcd kube-apiserver kube-controller-manager kubectl
# Binaries in KUBEBUILDER_ASSETS are used as they are; the rest are built.
ASSETS := $(foreach name,$(CONTROL_PLANE),$(if $(and $(KUBEBUILDER_ASSETS),$(wildcard $(KUBEBUILDER_ASSETS)/$(name))),,bin/$(name)))
BUILD := test/progress.sh

.PHONY: build install image dist demo cluster test test-unit test-integration test-e2e test-operators test-release test-mutations soak fuzz bench lint generate verify verify-api record-api presubmit clean bin/demo

build: ## Build the scheduler and the kubectl plugin into bin/
	@$(BUILD) muster -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

install: ## Install both into GOBIN
	go install -ldflags '$(LDFLAGS)' ./cmd/...

image: ## Write the scheduler's OCI image to dist/muster-image.tar
	@GOOS=linux GOARCH=$(ARCH) $(BUILD) muster-scheduler -ldflags '$(LDFLAGS)' -o bin/linux-$(ARCH)/ ./cmd/muster-scheduler
	@mkdir -p dist
	go -C test/image run . -binary ../../bin/linux-$(ARCH)/muster-scheduler -arch $(ARCH) -name $(IMAGE) -o ../../dist/muster-image.tar

dist: ## Write a release archive for each of PLATFORMS to dist/
	@test/dist.sh $(VERSION) '$(LDFLAGS)' $(PLATFORMS)

demo: build $(ASSETS) ## Show Muster at work on a real control plane
	@go run ./test/demo

cluster: build $(ASSETS) bin/demo ## Keep that control plane up until Ctrl-C
	@exec bin/demo -keep

test: test-unit test-integration ## Run the unit, property and integration tests

test-unit:
	CGO_ENABLED=1 go test -race ./apis/... ./pkg/...

test-integration: build $(ASSETS) bin/kube-scheduler bin/demo
	go test -count=1 -timeout 30m -parallel 5 ./test/harness/... ./test/integration/...

test-e2e: build $(ASSETS) bin/tekton-controller bin/argo-controller ## Drive the real controllers of Tekton and Argo Workflows
	go test -count=1 -timeout 30m -parallel 12 ./test/e2e/...

test-operators: build $(ASSETS) $(OPERATORS:%=bin/%-operator) ## Drive the real controllers of OPERATORS with the manual's recipes
	go test -count=1 -timeout 30m -parallel 12 ./test/operators -operators '$(OPERATORS)'

test-release: build image dist $(ASSETS) bin/helm bin/kubernetes-1.34 bin/prometheus-2.34 bin/release-$(RELEASED) ## Test the chart, image and archive, an upgrade, the monitoring, and Kubernetes 1.34
	go test -count=1 -parallel 3 ./test/release/...

soak: build $(ASSETS) bin/kube-scheduler ## Run SEEDS random workloads under faults, from SEED on
	go test -count=1 -timeout 0 -parallel 2 -v -artifacts -outputdir bin ./test/soak -seed $(SEED) -seeds $(SEEDS)

test-mutations: ## Break each promise with a change of one line, and see a test fail
	go run ./test/mutations

fuzz: ## Fuzz each parser for FUZZTIME
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' pkg | while IFS=: read -r file target; do \
		go test ./$$(dirname $$file) -run '^$$' -fuzz "^$${target#func }\$$" -fuzztime $(FUZZTIME) || exit; \
	done

bench: build $(ASSETS) bin/kube-scheduler bin/coscheduling ## Measure Muster beside other schedulers
	go build -o bin/bench ./test/bench && bin/bench $(BENCH)

lint: bin/golangci-lint ## Type-check and lint
	go build ./...
	go vet ./...
	bin/golangci-lint run
	cd test/image && go vet . && ../../bin/golangci-lint run
	@# This module compiles another Kubernetes, which takes ten minutes, so it is checked only if it has changed since the last release.
	git diff --quiet $(RELEASED) -- test/bench/coscheduling || { cd test/bench/coscheduling && go vet . && ../../../bin/golangci-lint run; }

generate: bin/helm ## Write the generated code, manifests and reference pages
	go tool controller-gen object crd:allowDangerousTypes=true paths=./apis/v1alpha1 output:crd:dir=manifests/crds
	go tool controller-gen crd paths=sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1 output:crd:dir=bin/crds
	cp bin/crds/scheduling.x-k8s.io_podgroups.yaml bin/crds/scheduling.x-k8s.io_elasticquotas.yaml manifests/crds/
	go run ./pkg/internal/docgen
	test/render.sh

verify: verify-api ## Fail if go.mod or a generated file is out of date, or the Go API is broken
	go mod tidy -diff
	test/unchanged.sh $(MAKE) generate

verify-api: bin/apidiff ## Fail if the exported Go API is not compatible with the last release's
	test/apidiff.sh check

record-api: bin/apidiff ## At a release, record its exported Go API for verify-api
	test/apidiff.sh record

presubmit: verify lint test test-e2e test-operators test-release soak ## Run what CI runs, and Trainer's tests

clean:
	rm -rf bin dist

bin/demo:
	@go build -o $@ ./test/demo

bin/etcd: go.mod
	@$(BUILD) etcd -ldflags '-s -w' -o $@ go.etcd.io/etcd/server/v3 && touch $@

bin/kube-apiserver bin/kube-controller-manager bin/kube-scheduler bin/kubectl: go.mod
	@$(BUILD) $(@F) -ldflags '-s -w -X k8s.io/component-base/version.gitVersion=$(KUBERNETES)' -o $@ k8s.io/kubernetes/cmd/$(@F) && touch $@

bin/tekton-controller: test/e2e/tekton/go.mod
	@cd $(<D) && $(CURDIR)/$(BUILD) tekton-controller -ldflags '-s -w' -o $(CURDIR)/$@ github.com/tektoncd/pipeline/cmd/controller && touch $(CURDIR)/$@

bin/argo-controller: test/e2e/argo/go.mod
	@cd $(<D) && $(CURDIR)/$(BUILD) argo-controller -ldflags '-s -w' -o $(CURDIR)/$@ github.com/argoproj/argo-workflows/v4/cmd/workflow-controller && touch $(CURDIR)/$@

# Each module names one tool, the operator's main package. Its other requirements have the versions in the top go.mod,
# so that little is compiled twice; but Trainer needs a later Go, which the go command fetches.
bin/%-operator: test/operators/%/go.mod
	@cd $(<D) && GOTOOLCHAIN=auto $(CURDIR)/$(BUILD) $(@F) -ldflags '-s -w' -o $(CURDIR)/$@ tool && touch $(CURDIR)/$@

bin/trainer-operator: | bin/jobset-operator

bin/coscheduling: test/bench/coscheduling/go.mod test/bench/coscheduling/main.go
	@cd $(<D) && $(CURDIR)/$(BUILD) coscheduling -ldflags '-s -w' -o $(CURDIR)/$@ . && touch $(CURDIR)/$@

bin/release-$(RELEASED):
	@test/released.sh $(RELEASED) $@

bin/kubernetes-1.34:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge kubernetes-server=1.34

bin/prometheus-2.34:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge prometheus=2.34

bin/helm:
	GOBIN=$(CURDIR)/bin go install helm.sh/helm/v4/cmd/helm@$(HELM)

bin/apidiff:
	GOBIN=$(CURDIR)/bin go install golang.org/x/exp/cmd/apidiff@$(APIDIFF)

bin/golangci-lint:
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT)
