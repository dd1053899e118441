package release

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestImageRunsAsTheDeploymentStartsIt(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	image := unpackImage(t, filepath.Join(h.Root(), "dist", "muster-image.tar"))
	pod, _ := installed(s)
	container := pod.Spec.Containers[0]
	// IMAGE is set if make was given another name than the manifests have.
	if want := "docker.io/library/" + container.Image; os.Getenv("IMAGE") == "" && image.containerdName != want {
		t.Errorf("the image loads as %s, and the kubelet asks for %s", image.containerdName, want)
	}
	if priority := ptr.Deref(admit(s, pod).Spec.Priority, 0); priority < 1e9 {
		t.Errorf("the scheduler's pods have the priority %d, and so a gang can evict them", priority)
	}

	// The pod has no network of its own here, so its port is a free one on loopback.
	port, err := h.FreePort()
	s.Must(err)
	container.Args = append(container.Args, "--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", port))
	log := startContainer(s, image, pod, container)
	s.Within(2*time.Minute, "the scheduler leads", func() bool { return strings.Contains(log(), h.Scheduling) })
	for _, probe := range []*v1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		s.Eventually(probe.HTTPGet.Path+" answers", func() bool { return passes(probe, port) })
	}
	s.Nodes(4)
	s.Bind(s.Gang("g", 2)...)
	s.Record("g", scenario.InPhase(v1alpha1.PhaseRunning))
}

// passes probes as a kubelet does, with no credentials and any certificate.
func passes(probe *v1.Probe, port int) bool {
	kubelet := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	response, err := kubelet.Get(fmt.Sprintf("%s://127.0.0.1:%d%s", probe.HTTPGet.Scheme, port, probe.HTTPGet.Path))
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// startContainer runs the image's entry point in a root that holds only its layers and the pod's mounts, and in which
// nothing can be written. It returns a way to read the output, which fails the test once the program has ended.
func startContainer(s *scenario.Scenario, image image, pod *v1.Pod, container v1.Container) (log func() string) {
	root := s.T.TempDir()
	for _, layer := range image.layers {
		run(s.T, "tar", "-C", root, "-xzf", layer)
	}
	for _, mount := range container.VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if volume.Name == mount.Name {
				writeFiles(s, filepath.Join(root, mount.MountPath), filesOf(s, volume))
			}
		}
	}
	env := mountServiceAccount(s, root, pod)
	s.Must(setModes(root, 0o555))
	s.T.Cleanup(func() { s.Must(setModes(root, 0o755)) })

	output, err := os.Create(filepath.Join(s.T.TempDir(), "log"))
	s.Must(err)
	defer output.Close()
	command := slices.Concat(image.Config.Entrypoint, container.Args)
	cmd := &exec.Cmd{Path: command[0], Args: command, Env: env, Dir: "/", Stdout: output, Stderr: output, SysProcAttr: confine(s, image, root)}
	wait, err := s.Watchdog.Start(cmd)
	s.Must(err)
	ended := make(chan error, 1)
	go func() { ended <- wait() }()
	read := func() string {
		data, err := os.ReadFile(output.Name())
		s.Must(err)
		return string(data)
	}
	s.T.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended already
		<-ended
		if text := read(); s.T.Failed() {
			s.T.Log(text[max(0, len(text)-3000):])
		}
	})
	return func() string {
		if len(ended) > 0 {
			s.T.Fatal("the container has ended")
		}
		return read()
	}
}

// confine gives a process the root and the image's user, with no capability: as root does, or else in a user namespace.
func confine(s *scenario.Scenario, image image, root string) *syscall.SysProcAttr {
	var uid, gid int
	// With runAsNonRoot, a kubelet refuses a user that is a name or 0.
	if _, err := fmt.Sscanf(image.Config.User, "%d:%d", &uid, &gid); err != nil || uid == 0 {
		s.T.Fatalf("the image's user is %q", image.Config.User)
	}
	var refusals []error
	for _, way := range []*syscall.SysProcAttr{
		{Chroot: root, Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}},
		{
			Chroot: root, Cloneflags: syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: os.Getegid(), Size: 1}},
		},
	} {
		// A program is found missing only if the kernel has allowed the rest. So no fault of the image's leads to a skip.
		err := (&exec.Cmd{Path: "/absent", SysProcAttr: way}).Run()
		if errors.Is(err, fs.ErrNotExist) {
			return way
		}
		refusals = append(refusals, err)
	}
	s.T.Skipf("the kernel lets the test neither change its root and user nor make a user namespace: %v", refusals)
	return nil
}

// mountServiceAccount does what a kubelet does for every pod, and returns the environment that goes with it.
func mountServiceAccount(s *scenario.Scenario, root string, pod *v1.Pod) []string {
	kubeconfig, err := s.KubeconfigOf(s.Ctx, pod.Namespace, pod.Spec.ServiceAccountName, s.Proxy)
	s.Must(err)
	account, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	s.Must(err)
	server, err := url.Parse(account.Host)
	s.Must(err)
	writeFiles(s, filepath.Join(root, "var/run/secrets/kubernetes.io/serviceaccount"), map[string]string{
		"token": account.BearerToken, "ca.crt": string(account.CAData), "namespace": pod.Namespace,
	})
	return []string{"KUBERNETES_SERVICE_HOST=" + server.Hostname(), "KUBERNETES_SERVICE_PORT=" + server.Port()}
}

func writeFiles(s *scenario.Scenario, dir string, files map[string]string) {
	s.Must(os.MkdirAll(dir, 0o755))
	for name, content := range files {
		path := filepath.Join(dir, name)
		s.Must(errors.Join(os.WriteFile(path, []byte(content), 0o444), os.Chmod(path, 0o444)))
	}
}

// setModes sets the mode of every folder, and takes the right to write from every file.
func setModes(root string, folders fs.FileMode) error {
	return filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if info.IsDir() {
			return os.Chmod(path, folders)
		}
		return os.Chmod(path, info.Mode()&^0o222)
	})
}
