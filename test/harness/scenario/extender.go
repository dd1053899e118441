package scenario

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"

	v1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/muster-scheduler/muster/test/harness"
)

// UseExtender is Configure for a scheduler that has an extender, which refuses some nodes.
func (s *Scenario) UseExtender(args string, refuses func(pod *v1.Pod, node string) bool) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked extenderv1.ExtenderArgs
		if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		left := slices.DeleteFunc(*asked.NodeNames, func(node string) bool { return refuses(asked.Pod, node) })
		_ = json.NewEncoder(w).Encode(extenderv1.ExtenderFilterResult{NodeNames: &left}) // the scheduler reports a broken answer
	}))
	s.T.Cleanup(server.Close)
	s.UseConfig(harness.ConfigWith(args, "{}") + fmt.Sprintf("extenders: [{urlPrefix: %q, filterVerb: filter, nodeCacheCapable: true}]\n", server.URL))
}
