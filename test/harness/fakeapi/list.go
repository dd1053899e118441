package fakeapi

import (
	"errors"
	"net/url"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// list returns a page in the order of the objects' last changes. Its continue token is a place in the log.
func (s *Server) list(c *collection, namespace string, query url.Values) (runtime.Object, error) {
	kind := c.kind.GroupVersion().WithKind(c.kind.Kind + "List")
	created, kindErr := s.types.New(kind)
	byLabels, labelErr := labels.Parse(query.Get("labelSelector"))
	byFields, fieldErr := fields.ParseSelector(query.Get("fieldSelector"))
	if err := errors.Join(kindErr, labelErr, fieldErr); err != nil {
		return nil, err
	}
	limit, _ := strconv.Atoi(query.Get("limit"))   // none is 0
	from, _ := strconv.Atoi(query.Get("continue")) // likewise
	list := created.(client.ObjectList)
	list.GetObjectKind().SetGroupVersionKind(kind)

	c.mu.Lock()
	defer c.mu.Unlock()
	list.SetResourceVersion(strconv.FormatInt(c.version.Load(), 10))
	var items []runtime.Object
	if name, one := byFields.RequiresExactMatch(metav1.ObjectNameField); one && namespace != "" {
		if object := c.objects[client.ObjectKey{Namespace: namespace, Name: name}]; object != nil {
			items = append(items, object)
		}
		return list, meta.SetList(list, items)
	}
	for i := from; i < len(c.log); i++ {
		object := c.log[i].Object.(client.Object)
		if namespace != "" && object.GetNamespace() != namespace || !byFields.Matches(fieldsOf{object}) ||
			!byLabels.Matches(labels.Set(object.GetLabels())) || c.objects[client.ObjectKeyFromObject(object)] != object {
			continue
		}
		if limit > 0 && len(items) == limit {
			list.SetContinue(strconv.Itoa(i))
			break
		}
		items = append(items, object)
	}
	return list, meta.SetList(list, items)
}

// fieldsOf has an object's name, and what selects a RunRecord that is under way.
type fieldsOf struct{ client.Object }

func (f fieldsOf) Has(field string) bool { return f.Get(field) != "" }

func (f fieldsOf) Get(field string) string {
	switch record, is := f.Object.(*v1alpha1.RunRecord); {
	case field == metav1.ObjectNameField:
		return f.GetName()
	case is && field == "status.phase":
		return string(record.Status.Phase)
	case is && field == "status.breakdown.running" && record.Status.Breakdown != nil:
		return strconv.FormatBool(record.Status.Breakdown.Running)
	default:
		return ""
	}
}
