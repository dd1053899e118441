// Package manifests gives the binary its default configuration.
package manifests

import _ "embed"

//go:embed scheduler-config.yaml
var schedulerConfig string

// SchedulerConfig is the shipped KubeSchedulerConfiguration.
func SchedulerConfig() []byte { return []byte(schedulerConfig) }
