#!/bin/sh
# Writes the kustomize base's resources from the Helm chart, which is their one source.
set -eu
render() {
	out=$1
	shift
	text=$(bin/helm template muster manifests --namespace muster-system --kube-version 1.37.0 "$@")
	printf '# Generated from the Helm chart by make generate.\n%s\n' "$text" | grep -v -e '^# Source:' -e '^$' >"$out"
}
render manifests/install.yaml --set createConfig=false
render manifests/monitoring/install.yaml --set monitoring.enabled=true --show-only templates/monitoring.yaml
