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
        core:
          files:
            - "**/pkg/internal/{alarm,backoff,dag,limit,pipeline,podgroup,podstate,room,tally,usage,why}/*.go"
          deny:
            - pkg: k8s.io/client-go
              desc: the core holds no client or informer
            - pkg: k8s.io/kubernetes
              desc: the core does not know the scheduler framework
            - pkg: k8s.io/kube-scheduler
              desc: the core does not know the scheduler framework
            - pkg: sync
              desc: the core has no goroutines; the desk holds the lock
        direction:
          files:
            - "**/pkg/internal/{alarm,backoff,dag,limit,pipeline,placement,podgroup,podstate,room,tally,usage,why}/*.go"
          deny:
            - pkg: github.com/muster-scheduler/muster/pkg/internal/client
              desc: imports point from the adapters to the core
            - pkg: github.com/muster-scheduler/muster/pkg/internal/controller
              desc: imports point from the adapters to the core
            - pkg: github.com/muster-scheduler/muster/pkg/internal/desk
              desc: imports point from the adapters to the core
            - pkg: github.com/muster-scheduler/muster/pkg/internal/plugins
              desc: imports point from the adapters to the core
  exclusions:
    presets: [std-error-handling]
issues:
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/muster-scheduler/muster]
