package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"

	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
)

// Endpoint is a scheduler's own server, for its metrics and profiles, on loopback.
type Endpoint struct {
	// Flags make a scheduler serve it.
	Flags []string
	// Address is its host and port, and CertFile the certificate to trust.
	Address, CertFile string

	client *http.Client
}

// NewEndpoint chooses a port and makes a certificate.
func (c *Cluster) NewEndpoint() (*Endpoint, error) {
	cert, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return nil, err
	}
	certFile, certErr := c.WriteFile("endpoint-*.crt", cert)
	keyFile, keyErr := c.WriteFile("endpoint-*.key", key)
	port, portErr := FreePort()
	trusting, clientErr := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: cert}})
	return &Endpoint{client: trusting, Address: fmt.Sprint("127.0.0.1:", port), CertFile: certFile, Flags: []string{
		fmt.Sprint("--secure-port=", port), "--tls-cert-file", certFile, "--tls-private-key-file", keyFile,
		"--authorization-always-allow-paths=/metrics,/livez,/readyz,/debug/pprof/*",
	}}, errors.Join(certErr, keyErr, portErr, clientErr)
}

// Get reads a page, such as /metrics.
func (e *Endpoint) Get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+e.Address+path, nil)
	if err != nil {
		return "", err
	}
	response, err := e.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", path, response.Status, page)
	}
	return string(page), err
}

// Sum adds up the series of a metrics page whose name and labels match a pattern, and reports whether any did.
func Sum(metrics, pattern string) (total float64, found bool) {
	for _, match := range regexp.MustCompile(`(?m)^(?:`+pattern+`) (\S+)$`).FindAllStringSubmatch(metrics, -1) {
		value, err := strconv.ParseFloat(match[len(match)-1], 64)
		total, found = total+value, found || err == nil
	}
	return total, found
}
