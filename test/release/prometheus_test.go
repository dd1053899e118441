package release

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// patiently allows for scrapes that time out on a loaded machine.
const patiently = 2 * time.Minute

// prometheus is a real one, with the shipped alert rules.
type prometheus struct {
	promv1.API
	*scenario.Scenario
	// endpoints are those that it scrapes, as the ServiceMonitor would.
	endpoints []*h.Endpoint
}

// reservePort returns a loopback port that the kernel gives to nobody else until the test ends, since a connection that
// was accepted on it stays open. A Go server that names the port can still listen on it, as after a restart.
func reservePort(s *scenario.Scenario) int {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	s.Must(err)
	defer listener.Close()
	address := listener.Addr().(*net.TCPAddr)
	dialed, err := net.DialTCP("tcp4", nil, address)
	s.Must(err)
	accepted, err := listener.Accept()
	s.Must(err)
	s.T.Cleanup(func() { s.Must(errors.Join(dialed.Close(), accepted.Close())) })
	return address.Port
}

func startPrometheus(s *scenario.Scenario, replicas int) *prometheus {
	p := &prometheus{Scenario: s}
	config := fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\nscrape_configs:\n", filepath.Join(chart, "monitoring", "alerts.yaml"))
	for i := range replicas {
		endpoint, err := s.NewEndpoint()
		s.Must(err)
		port := reservePort(s)
		endpoint.Address, endpoint.Flags = fmt.Sprint("127.0.0.1:", port), append(endpoint.Flags, fmt.Sprint("--secure-port=", port))
		p.endpoints = append(p.endpoints, endpoint)
		config += fmt.Sprintf("- {job_name: muster-%d, scheme: https, honor_labels: true, tls_config: {ca_file: %q}, static_configs: [{targets: [%q]}]}\n", i, endpoint.CertFile, endpoint.Address)
	}
	file, err := s.WriteFile("prometheus-*.yaml", []byte(config))
	s.Must(err)
	address := fmt.Sprint("127.0.0.1:", reservePort(s))
	process := s.Adopt(s.Cluster.Run(filepath.Join(h.Root(), "bin", "prometheus-2.34", "bin", "prometheus"), nil,
		"--config.file", file, "--web.listen-address", address, "--storage.tsdb.path", file+".data"))
	s.Must(process.AwaitLog(s.Ctx, "Server is ready to receive web requests"))
	client, err := api.NewClient(api.Config{Address: "http://" + address})
	s.Must(err)
	p.API = promv1.NewAPI(client)
	return p
}

func (p *prometheus) query(expression string, at time.Time) model.Vector {
	p.T.Helper()
	value, _, err := p.Query(p.Ctx, expression, at)
	if err != nil {
		p.T.Fatalf("%s: %v", expression, err)
	}
	return value.(model.Vector)
}

// lastScrape is when a leader was last scraped. It is zero if none is up.
func (p *prometheus) lastScrape() time.Time {
	p.T.Helper()
	for _, sample := range p.query("max(timestamp(muster_leader) and muster_leader == 1)", time.Now()) {
		return time.UnixMilli(int64(sample.Value*1000 + 0.5))
	}
	return time.Time{}
}

// ofNamespace is the value that a query has for the test's namespace, or 0.
func (p *prometheus) ofNamespace(expression string, at time.Time) float64 {
	p.T.Helper()
	for _, sample := range p.query(expression, at) {
		if string(sample.Metric["namespace"]) == p.Namespace {
			return float64(sample.Value)
		}
	}
	return 0
}
