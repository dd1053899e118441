package harness

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"k8s.io/client-go/rest"
)

// lateDiscovery does not know the group example.com yet, for a number of requests: it repeats the last list of groups,
// and does not find the group's version. It is not safe for concurrent use.
type lateDiscovery struct {
	next     http.RoundTripper
	requests int
	header   http.Header
	groups   []byte
}

func (l *lateDiscovery) RoundTrip(r *http.Request) (*http.Response, error) {
	switch {
	case r.URL.Path == "/apis/example.com/v1" && l.requests > 0:
		l.requests--
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody, Request: r}, nil
	case r.URL.Path != "/apis":
		return l.next.RoundTrip(r)
	case l.requests > 0:
		l.requests--
	default:
		response, err := l.next.RoundTrip(r)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		l.header = response.Header
		if l.groups, err = io.ReadAll(response.Body); err != nil {
			return nil, err
		}
	}
	return &http.Response{StatusCode: http.StatusOK, Header: l.header, Body: io.NopCloser(bytes.NewReader(l.groups)), Request: r}, nil
}

func TestInstalledKindCanBeUsedAtOnceThoughDiscoveryIsLate(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c, err := Start(t.Context(), Options{Bare: true})
	must(err)
	t.Cleanup(func() { must(c.Stop()) })
	var late lateDiscovery
	c.Config = rest.CopyConfig(c.Config)
	c.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		late.next = next
		return &late
	})
	must(c.connect(nil))
	_, err = c.Kube.Discovery().ServerGroups()
	must(err)

	late.requests = 10
	must(c.InstallKind(t.Context(), "example.com", "v1", "Training"))
	must(c.Client.Create(t.Context(), parse(`{apiVersion: example.com/v1, kind: Training, metadata: {namespace: default, name: first}}`)))
}
