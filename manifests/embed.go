// Package manifests is the Helm chart and the kustomize base. It gives the binaries the files that they need of them.
package manifests

import _ "embed"

//go:embed scheduler-config.yaml
var schedulerConfig string

// SchedulerConfig is the shipped KubeSchedulerConfiguration.
func SchedulerConfig() []byte { return []byte(schedulerConfig) }

//go:embed install.yaml
var install string

// Install is the shipped roles and Deployment, as YAML documents.
func Install() string { return install }
