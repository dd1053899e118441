package harness

import (
	"fmt"
	"path/filepath"
	"strconv"
)

// APIServer is a further API server on a cluster's etcd. A test can restart it, and go on watching through the first.
type APIServer struct {
	url     string
	cluster *Cluster
	flags   []string
	process *Process
}

// EtcdURL is where the API servers keep their objects.
func (c *Cluster) EtcdURL() string { return c.env.ControlPlane.APIServer.EtcdURL.String() }

// StartAPIServer does not wait until the server answers.
func (c *Cluster) StartAPIServer() (*APIServer, error) {
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	first := c.env.ControlPlane.APIServer
	s := &APIServer{url: fmt.Sprint("https://127.0.0.1:", port), cluster: c, flags: first.Configure().AsStrings(map[string][]string{
		"secure-port": {strconv.Itoa(port)}, "bind-address": {"127.0.0.1"}, "etcd-servers": {c.EtcdURL()},
		"authorization-mode": {"RBAC"}, "cert-dir": {first.CertDir}, "service-cluster-ip-range": {"10.0.0.0/24"},
		"service-account-issuer":           {first.SecureServing.URL("https", "/").String()},
		"service-account-key-file":         {filepath.Join(first.CertDir, "sa-signer.crt")},
		"service-account-signing-key-file": {filepath.Join(first.CertDir, "sa-signer.key")},
	})}
	return s, s.Restart()
}

// StartProxy starts a proxy for this server.
func (s *APIServer) StartProxy() (*Proxy, error) { return s.cluster.startProxy(s.url) }

// Restart kills the server and starts it again.
func (s *APIServer) Restart() (err error) {
	s.Stop()
	s.process, err = s.cluster.Run(s.cluster.apiServer, nil, s.flags...)
	return err
}

// Stop kills the server.
func (s *APIServer) Stop() {
	if s.process != nil {
		s.process.Kill()
	}
}
