package operators

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/internal/thirdparty"
)

var (
	jobSet  = thirdparty.Module{Dir: "jobset", Path: "sigs.k8s.io/jobset"}
	lws     = thirdparty.Module{Dir: "lws", Path: "sigs.k8s.io/lws"}
	trainer = thirdparty.Module{Dir: "trainer", Path: "github.com/kubeflow/trainer/v2"}
	mpi     = thirdparty.Module{Dir: "mpi", Path: "github.com/kubeflow/mpi-operator"}
	kubeRay = thirdparty.Module{Dir: "kuberay", Path: "github.com/ray-project/kuberay/ray-operator"}
)

func (s *story) startJobSet() {
	s.install(jobSet, "config/components/crd/bases/*.yaml")
	s.launchWithWebhooks(jobSet, "config.jobset.x-k8s.io/v1alpha1", "config/components/webhook/manifests.yaml")
	s.Adopt(s.StartControllers("job-controller"))
}

func (s *story) startLWS() {
	s.install(lws, "config/crd/bases/*.yaml")
	s.launchWithWebhooks(lws, "config.lws.x-k8s.io/v1alpha1", "config/webhook/manifests.yaml")
	s.Adopt(s.StartControllers("statefulset-controller"))
}

// startTrainer leaves Trainer's webhooks out, since they would replace JobSet's, which have the same names. It serves
// them all the same, with a certificate from a fixed place below TMPDIR.
func (s *story) startTrainer() {
	s.startJobSet()
	s.install(trainer, "manifests/base/crds/trainer.*.yaml")
	var serving envtest.WebhookInstallOptions
	s.Must(serving.PrepWithoutInstalling())
	s.T.Cleanup(func() { s.Must(serving.Cleanup()) })
	s.Must(os.CopyFS(filepath.Join(s.Dir, "k8s-webhook-server", "serving-certs"), os.DirFS(serving.LocalServingCertDir)))
	s.launch(trainer, s.config(fmt.Sprintf(`{apiVersion: config.trainer.kubeflow.org/v1alpha1, kind: Configuration, certManagement: {enable: false},
  metrics: {bindAddress: "0"}, health: {healthProbeBindAddress: "0"}, webhook: {host: %q, port: %d}}`, serving.LocalServingHost, serving.LocalServingPort)))
}

// startMPI works once in a network, since the operator listens on a fixed port.
func (s *story) startMPI() {
	s.install(mpi, "manifests/base/kubeflow.org_mpijobs.yaml")
	s.launch(mpi, "--gang-scheduling=muster", "--lock-namespace="+s.Namespace, "--kube-api-qps=100", "--kube-api-burst=100")
	s.Adopt(s.StartControllers("job-controller"))
}

func (s *story) startKubeRay(flags ...string) {
	s.install(kubeRay, "config/crd/bases/*.yaml")
	s.launch(kubeRay, append(flags, "--enable-leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=0")...)
}

func (s *story) install(module thirdparty.Module, crds string) {
	module.CreateAll(s.Scenario, crds)
	s.Must(s.AwaitCRDs(s.Ctx))
}

func (s *story) launch(module thirdparty.Module, flags ...string) {
	s.operator = s.Adopt(s.Cluster.Run(h.Binary(module.Dir+"-operator"), []string{"KUBECONFIG=" + s.Kubeconfig, "TMPDIR=" + s.Dir}, flags...))
}

func (s *story) launchWithWebhooks(module thirdparty.Module, configVersion, manifests string) {
	hooks := envtest.WebhookInstallOptions{Paths: []string{filepath.Join(module.Source().Dir, manifests)}, MaxTime: patience}
	s.Must(hooks.Install(s.Config))
	s.T.Cleanup(func() { s.Must(hooks.Cleanup()) })
	s.launch(module, "--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0",
		s.config(fmt.Sprintf("{apiVersion: %s, kind: Configuration, internalCertManagement: {enable: false}, webhook: {host: %q, port: %d, certDir: %q}}",
			configVersion, hooks.LocalServingHost, hooks.LocalServingPort, hooks.LocalServingCertDir)))
	s.await("the webhooks are served", func() bool {
		conn, err := net.Dial("tcp", net.JoinHostPort(hooks.LocalServingHost, strconv.Itoa(hooks.LocalServingPort)))
		return err == nil && conn.Close() == nil
	})
}

// config writes a file, which its first line keeps from being taken for JSON, and returns the flag that names it.
func (s *story) config(text string) string {
	path, err := s.WriteFile("operator-*.yaml", []byte("---\n"+text))
	s.Must(err)
	return "--config=" + path
}
