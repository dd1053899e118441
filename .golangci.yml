version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, forbidigo, gocognit, gocritic, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer)$', msg: below live the time is an argument or an injected clock}
    gocognit:
      min-complexity: 30
    depguard:
      rules:
        # The layers of doc/architecture.md, from the top.
        simulate:
          files: ["**/pkg/internal/simulate/**", "**/pkg/internal/page/**"]
          deny:
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/live, desc: a simulation needs no cluster}
        live:
          files: ["**/pkg/internal/live/**", "!$test"]
          deny:
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/sim, desc: live and sim share only what lies below them}
        sim:
          files: ["**/pkg/internal/sim/**"]
          deny:
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/live, desc: live and sim share only what lies below them}
        admitter:
          files: ["**/pkg/internal/settings/**", "**/pkg/internal/admitter/**", "**/pkg/internal/placement/**", "**/pkg/internal/core/**", "**/pkg/internal/model/**", "!$test"]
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
        parts:
          files: ["**/pkg/internal/core/**", "!**/pkg/internal/core/admission/**"]
          deny:
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/core/admission, desc: only admission joins the parts}
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/core/podgroup, desc: only admission joins the parts}
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/core/reservation, desc: only admission joins the parts}
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/core/waitlist, desc: only admission joins the parts}
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/core/pipeline, desc: only admission joins the parts}
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/core/quota, desc: only admission joins the parts}
        slots:
          files: ["**/pkg/internal/core/{podgroup,reservation,waitlist,limit,quota,usage}/**"]
          deny:
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/core, desc: only admission joins the parts}
        model:
          files: ["**/pkg/internal/model/**"]
          deny:
            - {pkg: github.com/muster-scheduler/muster/pkg/internal/core, desc: imports point down the layers}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path-except: 'pkg/internal/(sim|simulate|admitter|placement|core|model)/'}
issues:
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/muster-scheduler/muster]
