// Package fakeapi is an API server in memory, for benchmarks at sizes where a real one would be what is measured. It
// serves only what Muster and the benchmark ask for, and validates nothing.
package fakeapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Server is the handler.
type Server struct {
	types  *runtime.Scheme
	codecs serializer.CodecFactory
	paths  request.RequestInfoFactory
	// collections has one for each kind of the scheme.
	collections map[schema.GroupVersionResource]*collection
	// version counts the writes.
	version atomic.Int64
}

// New returns a Server that has no objects.
func New(types *runtime.Scheme) *Server {
	s := &Server{
		types: types, codecs: serializer.NewCodecFactory(types), collections: map[schema.GroupVersionResource]*collection{},
		paths: request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")},
	}
	s.version.Store(1) // a watch from 0 would start anywhere
	for kind := range types.AllKnownTypes() {
		created, _ := types.New(kind) // the kind is the scheme's own
		if empty, ok := created.(client.Object); ok {
			plural, _ := meta.UnsafeGuessKindToResource(kind)
			s.collections[plural] = newCollection(kind, empty, &s.version)
		}
	}
	return s
}

// Add stores an object as it is, with its status. It is not copied, so many may share their parts.
func (s *Server) Add(object client.Object) error {
	kind, err := apiutil.GVKForObject(object, s.types)
	if err == nil {
		plural, _ := meta.UnsafeGuessKindToResource(kind)
		s.collections[plural].add(object)
	}
	return err
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	info, err := s.paths.NewRequestInfo(r)
	if err != nil || !info.IsResourceRequest {
		s.describe(w, r.URL.Path)
		return
	}
	c := s.collections[schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}]
	if c == nil || info.Verb == "get" {
		http.NotFound(w, r)
		return
	}
	media := runtime.ContentTypeJSON
	if _, builtIn := c.empty.(interface{ Marshal() ([]byte, error) }); builtIn && strings.Contains(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
		media = runtime.ContentTypeProtobuf
	}
	format, _ := runtime.SerializerInfoForMediaType(s.codecs.SupportedMediaTypes(), media)
	w.Header().Set("Content-Type", media)
	if info.Verb == "watch" {
		c.watch(w, r, format)
		return
	}
	var answer runtime.Object
	if info.Verb == "list" {
		answer, err = s.list(c, info.Namespace, r.URL.Query())
	} else {
		answer, err = s.write(c, info, r.Body)
	}
	if err != nil {
		code := cmp.Or(codeOf(err), http.StatusBadRequest)
		w.Header().Set("Content-Type", "text/plain")
		http.Error(w, err.Error(), code)
		return
	}
	_ = format.Serializer.Encode(answer, w) // the client has gone
}

func codeOf(err error) int {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(status.Status().Code)
	}
	return 0
}

func (s *Server) write(c *collection, info *request.RequestInfo, body io.Reader) (runtime.Object, error) {
	key := client.ObjectKey{Namespace: info.Namespace, Name: info.Name}
	if info.Resource == "namespaces" {
		key.Namespace = "" // its path says that it is in itself
	}
	data, err := io.ReadAll(body)
	switch {
	case err != nil:
		return nil, err
	case info.Verb == "delete":
		return c.change(key, watch.Deleted, func(client.Object) error { return nil })
	case info.Verb == "patch" || info.Verb == "update":
		return c.change(key, watch.Modified, func(object client.Object) error {
			if info.Verb == "update" {
				reflect.ValueOf(object).Elem().SetZero()
			}
			return json.Unmarshal(data, object)
		})
	}
	sent, kind, err := s.codecs.UniversalDeserializer().Decode(data, nil, nil)
	if err != nil {
		return nil, err
	}
	sent.GetObjectKind().SetGroupVersionKind(*kind)
	if binding, ok := sent.(*v1.Binding); ok {
		_, err := c.change(key, watch.Modified, func(object client.Object) error {
			pod := object.(*v1.Pod)
			pod.Spec.NodeName = binding.Target.Name
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now()}}
			return nil
		})
		return binding, err
	}
	if info.Resource == "events" || info.Subresource != "" {
		s.version.Add(1)
		return sent, nil
	}
	return c.add(sent.(client.Object)), nil
}

// describe answers for the server's version, its metrics, and the resources of a group.
func (s *Server) describe(w http.ResponseWriter, path string) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	switch path {
	case "/version":
		_ = json.NewEncoder(w).Encode(version.Info{Major: "1", Minor: "37"})
	case "/metrics":
		fmt.Fprintln(w, `apiserver_request_total{resource="pods",verb="POST"}`, s.version.Load())
	default:
		list := metav1.APIResourceList{GroupVersion: strings.TrimPrefix(path, "/apis/")}
		for resource := range s.collections {
			if resource.GroupVersion().String() == list.GroupVersion {
				list.APIResources = append(list.APIResources, metav1.APIResource{Name: resource.Resource})
			}
		}
		_ = json.NewEncoder(w).Encode(list)
	}
}
