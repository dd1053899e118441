// Package integration tests Muster's behaviour on a real API server, under the shipped RBAC and configuration.
package integration

import (
	"testing"

	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }
