version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocognit, gocritic, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    gocognit:
      min-complexity: 30
    depguard:
      rules:
        # The layers of doc/architecture.md, from the top.
        live:
          files: ["**/pkg/internal/live/**", "!$test"]
          deny:
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/sim, desc: live and sim share only what lies below them}
        sim:
          files: ["**/pkg/internal/sim/**"]
          deny:
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/live, desc: live and sim share only what lies below them}
        admitter:
          files: ["**/pkg/internal/admitter/**", "**/pkg/internal/placement/**", "**/pkg/internal/core/**", "**/pkg/internal/model/**", "!$test"]
          deny:
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/live, desc: imports point down the layers}
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/sim, desc: imports point down the layers}
        placement:
          files: ["**/pkg/internal/placement/**"]
          deny:
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/admitter, desc: imports point down the layers}
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/core, desc: imports point down the layers}
        core:
          files: ["**/pkg/internal/core/**", "**/pkg/internal/model/**"]
          deny:
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/admitter, desc: imports point down the layers}
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/placement, desc: imports point down the layers}
            - {pkg: k8s.io/client-go, desc: the core holds no client or informer}
            - {pkg: k8s.io/kubernetes, desc: the core does not know the scheduler framework}
            - {pkg: k8s.io/kube-scheduler, desc: the core does not know the scheduler framework}
            - {pkg: k8s.io/klog, desc: the core returns what is to be logged}
            - {pkg: k8s.io/utils/clock, desc: the time is an argument}
            - {pkg: sync, desc: the admitter holds the lock}
        model:
          files: ["**/pkg/internal/model/**"]
          deny:
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/core, desc: imports point down the layers}
  exclusions:
    presets: [std-error-handling]
issues:
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/muster-scheduler/muster]
