export CGO_ENABLED := 0

# Tools live outside the checkout, so that every clone and worktree shares them.
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/belay-tools

CONTROLLER_GEN := $(TOOLS)/controller-gen-$(shell awk '$$1 == "sigs.k8s.io/controller-tools" { print $$2 }' hack/tools/go.mod)

.PHONY: generate
generate: $(CONTROLLER_GEN) ## Regenerate deepcopy code and the CRDs from api/.
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:artifacts:config=charts/belay/crds

$(CONTROLLER_GEN):
	go -C hack/tools build -o $@ sigs.k8s.io/controller-tools/cmd/controller-gen
