package fakeapi

import (
	"errors"
	"net/http"
	"sort"
	"strconv"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	restwatch "k8s.io/client-go/rest/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// collection holds the objects of one kind. A stored object is never changed.
type collection struct {
	kind    schema.GroupVersionKind
	empty   client.Object
	version *atomic.Int64

	mu      sync.Mutex
	objects map[client.ObjectKey]client.Object
	log     []watch.Event
	// grown is closed, and replaced, with each entry in the log.
	grown chan struct{}
}

func newCollection(kind schema.GroupVersionKind, empty client.Object, version *atomic.Int64) *collection {
	return &collection{kind: kind, empty: empty, version: version, objects: map[client.ObjectKey]client.Object{}, grown: make(chan struct{})}
}

func (c *collection) add(object client.Object) client.Object {
	object.SetUID(uuid.NewUUID())
	object.SetCreationTimestamp(metav1.Now())
	object.SetGeneration(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.commit(watch.Added, object)
}

// change stores an edited copy. An edit that names another resource version is a conflict.
func (c *collection) change(key client.ObjectKey, how watch.EventType, edit func(client.Object) error) (client.Object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.objects[key]
	if old == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	object := old.DeepCopyObject().(client.Object)
	if err := edit(object); err != nil {
		return nil, err
	}
	if object.GetResourceVersion() != old.GetResourceVersion() {
		return nil, apierrors.NewConflict(schema.GroupResource{}, key.Name, errors.New("it has changed"))
	}
	return c.commit(how, object), nil
}

func (c *collection) commit(how watch.EventType, object client.Object) client.Object {
	object.GetObjectKind().SetGroupVersionKind(c.kind)
	object.SetResourceVersion(strconv.FormatInt(c.version.Add(1), 10))
	c.objects[client.ObjectKeyFromObject(object)] = object
	if how == watch.Deleted {
		delete(c.objects, client.ObjectKeyFromObject(object))
	}
	c.log = append(c.log, watch.Event{Type: how, Object: object})
	close(c.grown)
	c.grown = make(chan struct{})
	return object
}

// present lists the objects as a watch's first events, and returns where the log goes on from there.
func (c *collection) present() (events []watch.Event, next int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, object := range c.objects {
		events = append(events, watch.Event{Type: watch.Added, Object: object})
	}
	end := c.empty.DeepCopyObject().(client.Object)
	end.GetObjectKind().SetGroupVersionKind(c.kind)
	end.SetResourceVersion(strconv.FormatInt(c.version.Load(), 10))
	end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	return append(events, watch.Event{Type: watch.Bookmark, Object: end}), len(c.log)
}

// after is where the log goes on from a version.
func (c *collection) after(version int64) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return sort.Search(len(c.log), func(i int) bool {
		logged, _ := strconv.ParseInt(c.log[i].Object.(client.Object).GetResourceVersion(), 10, 64) // commit wrote it
		return logged > version
	})
}

// watch starts from a list's version, or else with the objects as they are. It ignores selectors, and never times out.
func (c *collection) watch(w http.ResponseWriter, r *http.Request, format runtime.SerializerInfo) {
	stream := format.StreamSerializer
	out := restwatch.NewEncoder(streaming.NewEncoder(stream.NewFrameWriter(w), stream.Serializer), format.Serializer)
	var events []watch.Event
	var next int
	if version, err := strconv.ParseInt(r.URL.Query().Get("resourceVersion"), 10, 64); err == nil && version > 0 && !r.URL.Query().Has("sendInitialEvents") {
		next = c.after(version)
	} else {
		events, next = c.present()
	}
	for {
		for _, event := range events {
			if out.Encode(&event) != nil {
				return
			}
		}
		w.(http.Flusher).Flush()
		c.mu.Lock()
		grown := c.grown
		events, next = c.log[next:], len(c.log)
		c.mu.Unlock()
		if len(events) == 0 {
			select {
			case <-grown:
			case <-r.Context().Done():
				return
			}
		}
	}
}
