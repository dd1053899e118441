package cli

import (
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
)

// quotaProblems leaves out the check that needs RunRecords.
func quotaProblems(t *testing.T, e *env) (problems []string) {
	for _, c := range (&doctor{env: e}).quotaChecks() {
		if !strings.Contains(c.title, "larger") {
			found, err := c.find()
			if problems = append(problems, found...); err != nil {
				t.Fatal(err)
			}
		}
	}
	return problems
}

func TestDoctorWarnsOfQuotasThatCannotWork(t *testing.T) {
	c := newSharedCluster(t, 2)
	c.quota("vision", "team", "min: {GPU: 12}, max: {requests.cpu: 8, nvidia.com/gpus: 1, example.com/fpga: 1}")
	c.quota("vision", "second", "min: {GPU: 100}")
	c.quota("broken", "team", "max: {GPU: -1}")
	delete(c.quota("speech", "team", "min: {deviceclass.resource.kubernetes.io/gpus: 6}, max: {cpu: 8}").Object, "status")
	c.claim(c.runs("default", "stray", 1, 0), "own", 2)
	c.runs("web", "server", 0, 0)
	want := []string{
		"ElasticQuota broken/team: the max of nvidia.com/gpu is -1, and must not be negative, so the pods that ask for it are held",
		"ElasticQuota speech/team: it has no status.used; does a scheduler run with a profile that enables CapacityScheduling?",
		"ElasticQuota vision/second: a namespace has one ElasticQuota, and the older team applies",
		"ElasticQuota vision/team: no node or DeviceClass has example.com/fpga",
		"ElasticQuota vision/team: no node or DeviceClass has nvidia.com/gpus; did you mean nvidia.com/gpu?",
		"ElasticQuota vision/team: no node or DeviceClass has requests.cpu; did you mean cpu?",
		"the minimums of nvidia.com/gpu add up to 18, and the cluster has 16, so a min can go unmet",
		"namespace default has no ElasticQuota and uses 3 nvidia.com/gpu, 3 deviceclass.resource.kubernetes.io/gpus, which no team can reclaim",
	}
	if diff := gocmp.Diff(want, quotaProblems(t, c.env())); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDoctorCountsDevicesThatBelongToNoNode(t *testing.T) {
	c := newSharedCluster(t, 1)
	c.quota("ml", "team", "min: {GPU: 10}")
	c.claim(c.runs("ml", "running", 0, 0), "own", 1)
	c.slices = []*resourceapi.ResourceSlice{{ObjectMeta: c.meta("", "pool"), Spec: resourceapi.ResourceSliceSpec{AllNodes: new(true), Devices: []resourceapi.Device{{Name: "a"}, {Name: "b"}}}}}
	if problems := quotaProblems(t, c.env()); len(problems) > 0 {
		t.Errorf("8 GPUs on a node and 2 on the network give %q", problems)
	}
}
