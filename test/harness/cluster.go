// Package harness runs a real control plane on loopback, with Muster installed from its manifests, for the tests,
// the demo and the benchmarks. Only the nodes are simulated.
package harness

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness/fakeapi"
)

// kinds are those that a cluster's Client knows.
var kinds = runtime.NewScheme()

func init() {
	log.SetLogger(logr.Discard())
	utilruntime.Must(errors.Join(scheme.AddToScheme(kinds), pgv1alpha1.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)))
}

// Options vary a cluster.
type Options struct {
	// NativeGangs turns on Kubernetes' own gang API.
	NativeGangs bool
	// NativeTopology adds its topology constraints.
	NativeTopology bool
	// Bare installs only the CRDs.
	Bare bool
	// APIServer is a kube-apiserver binary to use instead of the usual one.
	APIServer string
	// Emulate is an older Kubernetes version for it to behave as.
	Emulate string
	// Fake has an API server in memory stand in for the control plane. Nothing is installed, and kubectl does not work.
	Fake bool
}

// Cluster is a running control plane. Its clients are an administrator's.
type Cluster struct {
	Config *rest.Config
	Kube   kubernetes.Interface
	Client client.WithWatch
	// Dir holds the cluster's files and logs until it stops. Kubeconfig is one of them.
	Dir, Kubeconfig string
	// Fake is the API server, if it is one in memory.
	Fake *fakeapi.Server

	// Watchdog has Dir, and every process that runs against the cluster.
	Watchdog *Watchdog

	env *envtest.Environment
	// apiServer is the path of that program.
	apiServer string
	stop      func() error
}

// Root is the top of the repository that the process runs in.
func Root() string {
	start, _ := os.Getwd()
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "manifests", "scheduler-config.yaml")); err == nil {
			return dir
		}
	}
	return start
}

// Binary is the path of a program: in KUBEBUILDER_ASSETS if it is there, else in bin/.
func Binary(name string) string {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		// A relative folder is one below the top, where make runs.
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(Root(), dir)
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	return filepath.Join(Root(), "bin", name)
}

// Start runs etcd and kube-apiserver, and installs Muster's manifests.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	watchdog, err := NewWatchdog()
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: watchdog.dir, Kubeconfig: filepath.Join(watchdog.dir, "kubeconfig"), Watchdog: watchdog, stop: func() error { return nil }}
	if options.Fake {
		err = c.startFake()
	} else if err = c.startControlPlane(options); err == nil {
		err = c.install(ctx, options.Bare)
	}
	if err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) startControlPlane(options Options) (err error) {
	c.apiServer = cmp.Or(options.APIServer, Binary("kube-apiserver"))
	for _, path := range []string{c.apiServer, Binary("etcd"), Binary("kubectl")} {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("%w; make builds it, so use make test, make demo or make bench", err)
		}
	}
	serverPath, forgetServer, serverErr := c.Watchdog.launcher(c.apiServer)
	etcdPath, forgetEtcd, etcdErr := c.Watchdog.launcher(Binary("etcd"))
	server, etcd := &envtest.APIServer{Path: serverPath, CertDir: filepath.Join(c.Dir, "certificates")}, &envtest.Etcd{Path: etcdPath, DataDir: filepath.Join(c.Dir, "etcd")}
	if err := errors.Join(serverErr, etcdErr, os.Mkdir(server.CertDir, 0o700)); err != nil {
		return err
	}
	// No node controller runs to take the not-ready taint off again.
	server.Configure().Append("disable-admission-plugins", "TaintNodesByCondition").
		Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").Set("shutdown-watch-termination-grace-period", "1s")
	if options.Emulate != "" {
		server.Configure().Set("emulated-version", options.Emulate)
	}
	if options.NativeGangs {
		server.Configure().Set("feature-gates", fmt.Sprint("GenericWorkload=true,TopologyAwareWorkloadScheduling=", options.NativeTopology)).Set("runtime-config", "scheduling.k8s.io/v1beta1=true")
	}
	c.env = &envtest.Environment{
		UseExistingCluster:       new(false),
		ControlPlane:             envtest.ControlPlane{APIServer: server, Etcd: etcd, KubectlPath: Binary("kubectl")},
		ControlPlaneStartTimeout: startTimeout, ControlPlaneStopTimeout: startTimeout,
	}
	c.stop = func() error {
		defer forgetServer()
		defer forgetEtcd()
		return c.env.Stop()
	}
	if c.Config, err = c.env.Start(); err != nil {
		return err
	}
	// envtest makes a folder for the certificates of webhooks, though it is given none.
	return errors.Join(c.env.WebhookInstallOptions.Cleanup(), os.WriteFile(c.Kubeconfig, c.env.KubeConfig, 0o600), c.connect(nil))
}

// connect makes the clients. With no mapper, they ask the API server for its resources.
func (c *Cluster) connect(mapper meta.RESTMapper) (err error) {
	c.Config.QPS = -1
	c.Config.WarningHandler = rest.NoWarnings{}
	if c.Kube, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: kinds, Mapper: mapper})
	return err
}

func (c *Cluster) install(ctx context.Context, bare bool) error {
	source := "--kustomize=" + filepath.Join(Root(), "manifests")
	if bare {
		source = "--filename=" + filepath.Join(Root(), "manifests", "crds")
	}
	if _, err := c.Kubectl(ctx, "apply", "--validate=false", source); err != nil {
		return err
	}
	return c.AwaitCRDs(ctx)
}

// Kubectl runs kubectl as the administrator, with the plugin on its path, and returns what it printed.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, Binary("kubectl"), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+filepath.Join(c.Dir, "cache"),
		"PATH="+filepath.Join(Root(), "bin")+string(filepath.ListSeparator)+os.Getenv("PATH"))
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %v: %w: %s", args, err, stderr.String())
	}
	return string(out), err
}

// Stop ends the control plane and whatever still runs against it, and removes its files.
func (c *Cluster) Stop() error {
	return errors.Join(c.stop(), c.Watchdog.Stop())
}
