package harness

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster-scheduler/muster/manifests"
)

// Scheduling is what Muster logs when it has taken over.
const Scheduling = "Muster is scheduling"

// SchedulerOptions vary a scheduler.
type SchedulerOptions struct {
	// Config is the text of its configuration; empty means the shipped one.
	Config string
	// Flags come after the harness's own, and so override them.
	Flags []string
	// Binary is one to run instead of bin/muster-scheduler. It gets no configuration file unless Config is set.
	Binary string
	// Proxy, if set, carries all its requests.
	Proxy *Proxy
}

// ConfigWith is the shipped configuration with other arguments for the two plugins, each in YAML's flow style.
func ConfigWith(coscheduling, concurrencyLimit string) string {
	const shipped = "args:\n          permitWaitingTimeSeconds: 60"
	before, after, found := strings.Cut(string(manifests.SchedulerConfig()), shipped)
	if !found {
		panic("the shipped configuration has no arguments to replace")
	}
	return before + "args: " + coscheduling + "\n      - name: ConcurrencyLimit\n        args: " + concurrencyLimit + after
}

// ConfigWithoutPacking is the shipped configuration with that plugin disabled.
func ConfigWithoutPacking() string {
	return strings.ReplaceAll(string(manifests.SchedulerConfig()), "multiPoint:\n", "multiPoint:\n        disabled: [{name: Packing}]\n")
}

// StartScheduler runs bin/muster-scheduler with the rights that the manifests give it. It does not wait for it.
func (c *Cluster) StartScheduler(ctx context.Context, options SchedulerOptions) (*Process, error) {
	credentials, err := c.KubeconfigOf(ctx, "muster-system", "muster", options.Proxy)
	if err != nil {
		return nil, err
	}
	config := filepath.Join(Root(), "manifests", "scheduler-config.yaml")
	if options.Config != "" {
		if config, err = c.WriteFile("config-*.yaml", []byte(options.Config)); err != nil {
			return nil, err
		}
	}
	if options.Binary != "" && options.Config == "" {
		config = ""
	}
	flags := []string{"--config=" + config, "--kubeconfig", credentials, "--leader-elect=false", "--secure-port=0", "--bind-address=127.0.0.1"}
	return c.Run(cmp.Or(options.Binary, filepath.Join(Root(), "bin", "muster-scheduler")), nil, append(flags, options.Flags...)...)
}

// KubeconfigOf writes a kubeconfig for a service account, and returns its path. proxy may be nil.
func (c *Cluster) KubeconfigOf(ctx context.Context, namespace, account string, proxy *Proxy) (string, error) {
	const day = 24 * 3600
	token, err := c.Kube.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(30 * day))},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	server := &clientcmdapi.Cluster{Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData}
	if proxy != nil {
		server = proxy.endpoint()
	}
	data, err := clientcmd.Write(kubeconfig(server, token.Status.Token))
	if err != nil {
		return "", err
	}
	return c.WriteFile("kubeconfig-*", data)
}

func kubeconfig(server *clientcmdapi.Cluster, token string) clientcmdapi.Config {
	const name = "default"
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: server},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}

// WriteFile writes a file that goes when the cluster does, and returns its path.
func (c *Cluster) WriteFile(pattern string, data []byte) (string, error) {
	file, err := os.CreateTemp(c.Dir, pattern)
	if err != nil {
		return "", err
	}
	defer file.Close()
	_, err = file.Write(data)
	return file.Name(), err
}
