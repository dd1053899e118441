apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/muster.dev_clusterconcurrencylimits.yaml
  - crds/muster.dev_concurrencylimits.yaml
  - crds/muster.dev_runrecords.yaml
  - crds/scheduling.x-k8s.io_elasticquotas.yaml
  - crds/scheduling.x-k8s.io_podgroups.yaml
  - namespace.yaml
  - install.yaml
configMapGenerator:
  - name: muster-config
    namespace: muster-system
    files:
      - scheduler-config.yaml
