package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/internal/settings"
)

// The Kubernetes versions that this scheduler can behave as.
var oldest, built = version.MajorMinor(1, 34), version.MajorMinor(1, 37)

// emulateServer has the scheduler behave as one of the API server's version, if that is older. It would otherwise
// wait for ever for a resource that the server lacks. It must run before any feature gate is read, and so before the
// configuration is defaulted.
func emulateServer(cmd *cobra.Command, opts *options.Options) error {
	const flag = "emulated-version"
	if cmd.Flags().Changed(flag) || opts.WriteConfigTo != "" {
		return nil
	}
	server, err := serverVersion(opts)
	switch {
	case err != nil:
		// A mistake in the configuration is the likelier cause, and the more useful message.
		_, invalid := settings.Load(klog.Logger{}, opts.ConfigFile)
		return cmp.Or(invalid, fmt.Errorf("asking the API server for its version: %w", err))
	case server.LessThan(oldest):
		return fmt.Errorf("the API server is Kubernetes %s, and Muster needs %s or later", server, oldest)
	case server.LessThan(built):
		return cmd.Flags().Set(flag, server.String())
	default:
		return nil
	}
}

func serverVersion(opts *options.Options) (*version.Version, error) {
	data, err := settings.Read(opts.ConfigFile)
	var plain configv1.KubeSchedulerConfiguration
	if err = errors.Join(err, yaml.Unmarshal(data, &plain)); err != nil {
		return nil, err
	}
	connection, err := clientcmd.BuildConfigFromFlags(opts.Master, cmp.Or(opts.Deprecated.Kubeconfig, plain.ClientConnection.Kubeconfig))
	if err != nil {
		return nil, err
	}
	server, err := discovery.NewDiscoveryClientForConfig(connection)
	if err != nil {
		return nil, err
	}
	info, err := server.ServerVersion()
	if err != nil {
		return nil, err
	}
	// Managed clusters write a minor version such as "34+".
	return version.ParseMajorMinor(cmp.Or(info.EmulationMajor, info.Major) + "." + strings.TrimRight(cmp.Or(info.EmulationMinor, info.Minor), "+"))
}
