package harness

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Fault is what a Proxy does to a request.
type Fault int

// The faults.
const (
	// Pass forwards the request.
	Pass Fault = iota
	// Refuse answers 500 without forwarding.
	Refuse
	// LoseAnswer forwards the request, and answers 500 whatever came of it.
	LoseAnswer
	// Expire answers 410, which makes a watcher list again.
	Expire
)

var quiet = log.New(io.Discard, "", 0)

// Proxy stands between a scheduler and the API server, to count its writes and to break its requests.
type Proxy struct {
	server  *httptest.Server
	forward *httputil.ReverseProxy

	mu        sync.Mutex
	rule      func(*http.Request) Fault
	writes    []string
	forbidden []string
}

// StartProxy listens on loopback. It adds no credentials of its own.
func (c *Cluster) StartProxy() (*Proxy, error) { return c.startProxy(c.Config.Host) }

func (c *Cluster) startProxy(server string) (*Proxy, error) {
	target, err := url.Parse(server)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Config))
	if err != nil {
		return nil, err
	}
	p := &Proxy{forward: httputil.NewSingleHostReverseProxy(target)}
	p.forward.Transport, p.forward.ErrorLog, p.forward.ModifyResponse = transport, quiet, p.noteForbidden
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	return p, nil
}

func (p *Proxy) endpoint() *clientcmdapi.Cluster {
	return &clientcmdapi.Cluster{Server: p.server.URL, CertificateAuthorityData: authorityOf(p.server)}
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	rule := p.rule
	if r.Method != http.MethodGet && !strings.Contains(r.URL.Path, "/leases") {
		p.writes = append(p.writes, r.Method+" "+r.URL.Path)
	}
	p.mu.Unlock()
	fault := Pass
	if rule != nil {
		fault = rule(r)
	}
	switch fault {
	case Pass:
		p.forward.ServeHTTP(w, r)
	case Expire:
		http.Error(w, "injected expiry", http.StatusGone)
	case LoseAnswer:
		p.forward.ServeHTTP(httptest.NewRecorder(), r)
		fallthrough
	case Refuse:
		http.Error(w, "injected fault", http.StatusInternalServerError)
	}
}

func (p *Proxy) noteForbidden(response *http.Response) error {
	if response.StatusCode == http.StatusForbidden {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.forbidden = append(p.forbidden, response.Request.Method+" "+response.Request.URL.Path)
	}
	return nil
}

// Inject has the rule decide each request's fate from now on; nil passes all. The rule may block.
func (p *Proxy) Inject(rule func(*http.Request) Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

// Cut drops every open connection, and with them the watches.
func (p *Proxy) Cut() { p.server.CloseClientConnections() }

// Writes lists the write requests so far, the lease's aside, as method and path.
func (p *Proxy) Writes() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.writes)
}

// Forbidden lists the requests that the API server refused with 403.
func (p *Proxy) Forbidden() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.forbidden)
}

// TakeForbidden is Forbidden for a test that expects them: it also forgets them.
func (p *Proxy) TakeForbidden() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken := p.forbidden
	p.forbidden = nil
	return taken
}

// Stop closes the proxy.
func (p *Proxy) Stop() {
	p.Cut()
	p.server.Close()
}

// BindingOf returns the name of the pod that a request binds, or "".
func BindingOf(r *http.Request) string {
	path, ok := strings.CutSuffix(r.URL.Path, "/binding")
	if !ok {
		return ""
	}
	return path[strings.LastIndex(path, "/")+1:]
}
