package release

import (
	"path/filepath"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

const (
	namespace  = "muster-system"
	configFile = "scheduler-config.yaml"
)

var helm, chart = filepath.Join(h.Root(), "bin", "helm"), filepath.Join(h.Root(), "manifests")

// runHelm runs Helm against the test's cluster.
func runHelm(s *scenario.Scenario, args ...string) string {
	s.T.Helper()
	return run(s.T, helm, append(args, "--kubeconfig", s.Kubeconfig, "-n", namespace)...)
}

// installed is the pod that the cluster's Deployment would create, and the configuration in its first volume.
func installed(s *scenario.Scenario) (pod *v1.Pod, config string) {
	s.T.Helper()
	var deployment appsv1.Deployment
	s.Must(s.Client.Get(s.Ctx, client.ObjectKey{Namespace: namespace, Name: "muster"}, &deployment))
	pod = &v1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.Namespace, pod.Name = namespace, "replica"
	return pod, filesOf(s, pod.Spec.Volumes[0])[configFile]
}

func filesOf(s *scenario.Scenario, volume v1.Volume) map[string]string {
	s.T.Helper()
	var files v1.ConfigMap
	s.Must(s.Client.Get(s.Ctx, client.ObjectKey{Namespace: namespace, Name: volume.ConfigMap.Name}, &files))
	return files.Data
}

// admit returns a pod as the API server would store it. Admission learns of a PriorityClass by a watch, and so may
// refuse the pod at first.
func admit(s *scenario.Scenario, pod *v1.Pod) *v1.Pod {
	s.T.Helper()
	admitted := pod.DeepCopy()
	var err error
	_ = s.Poll(scenario.Promptly, func() bool {
		err = s.Client.Create(s.Ctx, admitted, client.DryRunAll)
		return err == nil
	})
	s.Must(err)
	return admitted
}
