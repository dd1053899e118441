package harness

import (
	"encoding/pem"
	"errors"
	"net/http/httptest"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness/fakeapi"
)

// startFake gives the cluster an API server in memory.
func (c *Cluster) startFake() error {
	c.Fake = fakeapi.New(kinds)
	server := httptest.NewUnstartedServer(c.Fake)
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	c.stop = func() error {
		server.CloseClientConnections()
		server.Close()
		return nil
	}
	c.Config = &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: authorityOf(server)}}
	return errors.Join(clientcmd.WriteToFile(kubeconfig(&clientcmdapi.Cluster{Server: server.URL, CertificateAuthorityData: c.Config.CAData}, ""), c.Kubeconfig),
		c.connect(fakeMapper()))
}

// fakeMapper adds Muster's kind that has no namespace to the built-in ones.
func fakeMapper() meta.RESTMapper {
	own := meta.NewDefaultRESTMapper(nil)
	own.Add(v1alpha1.GroupVersion.WithKind(v1alpha1.KindClusterConcurrencyLimit), meta.RESTScopeRoot)
	return meta.FirstHitRESTMapper{MultiRESTMapper: meta.MultiRESTMapper{own, testrestmapper.TestOnlyStaticRESTMapper(kinds)}}
}

func authorityOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}
