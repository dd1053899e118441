package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness"
)

const (
	// lateBy is how much later the first binding comes than without records, in seconds.
	lateBy = "later by s"
	// retention is the default, and expiredShare of the records are older than that.
	retention    = 30 * 24 * time.Hour
	expiredShare = 0.02
)

// A real API server would need more memory for 300,000 records than the benchmark can count on.
var (
	musterWithHistory     = withHistory("muster", 20_000, harness.Options{})
	musterWithLongHistory = withHistory("muster, fake API server", 300_000, harness.Options{Fake: true})
)

var historyWorkload = workload{
	name: "history", description: "a start without records, and one beside finished ones of ten tasks, of which 2% have expired: 20,000, and 300,000 on a fake API server",
	contenders: []contender{musterWithHistory, musterWithLongHistory}, run: history,
	targets: []target{
		{figure: lateBy, atMost: 1},
		{figure: peakMemory, atMost: 200},
		{figure: peakMemory, of: musterWithLongHistory.name, atMost: 256},
	},
}

func withHistory(name string, records int, cluster harness.Options) contender {
	c := muster
	c.name, c.size, c.cluster, c.config = name, records, cluster, harness.ConfigWith("{usage: {enabled: true}}", "{}")
	return c
}

// history takes the second scheduler's cost once it has read every record, and removed those that have expired.
func history(t *trial) (figures, error) {
	if err := t.create(nodes("gpu", 10, 8)...); err != nil {
		return nil, err
	}
	// The first start also fills the API server's caches.
	var empty time.Duration
	for _, name := range []string{"warm", "empty"} {
		var err error
		if empty, err = t.firstBinding(name); err != nil {
			return nil, err
		}
		t.process.Kill()
	}
	expired, err := t.storeHistory(t.contender.size)
	if err != nil {
		return nil, err
	}
	full, err := t.firstBinding("full")
	if err != nil {
		return nil, err
	}
	if err := t.awaitExpiry(expired); err != nil {
		return nil, err
	}
	settled := time.Since(t.started)
	spent, err := t.spent()
	return figures{
		{"empty s", empty.Seconds()}, {"first binding s", full.Seconds()}, {lateBy, (full - empty).Seconds()},
		{"settled s", settled.Seconds()}, {"CPU s", spent.cpuSeconds}, {peakMemory, spent.peakMiB},
	}, err
}

// firstBinding starts a scheduler for one new gang, and returns how long its first binding took.
func (t *trial) firstBinding(name string) (time.Duration, error) {
	before := t.history.Bindings()
	groups, pods := t.gangs(name, 1, 8)
	if err := t.startWith(groups, pods); err != nil {
		return 0, err
	}
	err := t.await(func() bool { return t.history.Bindings() == before+len(pods) })
	first := *timeLimit
	for _, life := range t.history.All() {
		if life.Bound.After(t.started) {
			first = min(first, life.Bound.Sub(t.started))
		}
	}
	return first, err
}

// awaitExpiry has the time limit for each 20,000 records.
func (t *trial) awaitExpiry(expired []client.Object) error {
	deadline := time.Now().Add(*timeLimit * time.Duration(max(1, t.contender.size/20_000)))
	for len(expired) > 0 {
		var found v1alpha1.RunRecordList
		err := t.Client.List(t.ctx, &found, client.InNamespace(namespace), client.MatchingFields{metav1.ObjectNameField: expired[0].GetName()})
		switch {
		case err != nil:
			return err
		case len(found.Items) == 0:
			expired = expired[1:]
		case t.process.Exited() || time.Now().After(deadline):
			return fmt.Errorf("expired records are left:\n%s", t.process.Log())
		default:
			t.sleep(200 * time.Millisecond)
		}
	}
	return nil
}

// storeHistory leaves the records of runs that ended at even intervals until now. It returns those that have expired.
func (t *trial) storeHistory(n int) (expired []client.Object, err error) {
	now, kept := time.Now(), n-int(expiredShare*float64(n))
	// Those of one hour share a status, which keeps the fake API server small.
	statuses, records := map[time.Time]v1alpha1.RunRecordStatus{}, make([]client.Object, n)
	for i := range records {
		end := now.Add(-(retention - 3*time.Hour) / time.Duration(kept) * time.Duration(i)).Truncate(time.Hour)
		if i >= kept {
			end = now.Add(-retention - time.Hour).Truncate(time.Hour)
		}
		if _, made := statuses[end]; !made {
			statuses[end] = finishedRun(end)
		}
		subject := v1alpha1.Subject{Kind: "PipelineRun", Name: fmt.Sprint("build-and-test-run-", i), UID: uuid.NewUUID()}
		digest := sha256.Sum256([]byte(subject.Kind + "/" + subject.Name + "/" + string(subject.UID)))
		records[i] = &v1alpha1.RunRecord{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("%s-%x", subject.Name, digest[:5]), Labels: map[string]string{v1alpha1.LabelName: subject.Name}},
			Spec:       v1alpha1.RunRecordSpec{Subject: subject}, Status: statuses[end],
		}
	}
	if t.Fake != nil {
		return records[kept:], t.write(records, t.Fake.Add)
	}
	return records[kept:], t.putInEtcd(records)
}

// putInEtcd has the API server write the first record, and stores the others beside it with the same managed fields. The
// server would take minutes to check them all. It returns when the server's cache has them.
func (t *trial) putInEtcd(records []client.Object) error {
	first := records[0].(*v1alpha1.RunRecord).DeepCopy()
	status := *first.Status.DeepCopy()
	if err := t.create(first); err != nil {
		return err
	}
	first.Status = status
	if err := t.Client.Status().Update(t.ctx, first); err != nil {
		return err
	}
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{t.EtcdURL()}, Context: t.ctx})
	if err != nil {
		return err
	}
	defer etcd.Close()
	var puts errgroup.Group
	puts.SetLimit(16)
	for _, object := range records[1:] {
		puts.Go(func() error {
			record := *object.(*v1alpha1.RunRecord)
			record.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("RunRecord"))
			record.UID, record.Generation, record.CreationTimestamp, record.ManagedFields = uuid.NewUUID(), 1, first.CreationTimestamp, first.ManagedFields
			stored, err := json.Marshal(record)
			if err == nil {
				_, err = etcd.Put(t.ctx, path.Join("/registry", v1alpha1.GroupVersion.Group, "runrecords", record.Namespace, record.Name), string(stored))
			}
			return err
		})
	}
	if err := puts.Wait(); err != nil {
		return err
	}
	// A list at any version is served from the cache.
	return wait.PollUntilContextTimeout(t.ctx, time.Second, *timeLimit, true, func(ctx context.Context) (bool, error) {
		all := &metav1.PartialObjectMetadataList{}
		all.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("RunRecordList"))
		err := t.Client.List(ctx, all, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		return err == nil && len(all.Items) >= len(records), nil
	})
}

// finishedRun is the status of a run of ten tasks, one after another, that each asked for 2 cores and 4 GiB for 3 minutes.
func finishedRun(end time.Time) v1alpha1.RunRecordStatus {
	const tasks, each = 10, 3 * time.Minute
	accounts := func(pods int64) v1alpha1.Accounts {
		return v1alpha1.Accounts{
			ResourcesDuration: map[v1.ResourceName]int64{v1.ResourceCPU: 360 * pods, v1.ResourceMemory: 7372 * pods},
			Usage: &v1alpha1.Usage{Basis: v1alpha1.UsageBasis, Pods: pods, Resources: map[v1.ResourceName]v1alpha1.ResourceUsage{
				v1.ResourceCPU: {Amount: float64(pods) / 10, Unit: "core-hours"}, v1.ResourceMemory: {Amount: float64(pods) / 5, Unit: "GiB-hours"},
			}},
		}
	}
	const succeeded = "PipelineRun succeeded"
	status := v1alpha1.RunRecordStatus{
		ObservedGeneration: 1, Phase: v1alpha1.PhaseFinished, Reason: v1alpha1.ReasonSucceeded, Message: succeeded,
		Conditions: []metav1.Condition{
			{Type: v1alpha1.ConditionFinished, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonSucceeded, Message: succeeded, LastTransitionTime: metav1.NewTime(end)},
		},
		QueueTimestamp: &metav1.MicroTime{Time: end.Add(-tasks * each)},
		Run:            &v1alpha1.RunStatus{Pipeline: "build-and-test", HasObject: true, Began: true},
		Accounts:       accounts(tasks),
		Breakdown: &v1alpha1.UsageBreakdown{
			ObservedAt: metav1.NewTime(end), RetentionSeconds: int64(retention.Seconds()),
			Labels: map[string]string{"app.kubernetes.io/managed-by": "tekton-pipelines", "tekton.dev/memberOf": "tasks", "tekton.dev/pipeline": "build-and-test"},
		},
	}
	for i := range tasks {
		task, start := fmt.Sprint("task-", i), end.Add(time.Duration(i-tasks)*each)
		status.Tasks = append(status.Tasks, v1alpha1.TaskAccounts{Name: task, Accounts: accounts(1)})
		status.Breakdown.PodSets = append(status.Breakdown.PodSets, v1alpha1.UsagePodSet{
			Task: task, Labels: map[string]string{"tekton.dev/pipelineTask": task, "tekton.dev/task": task},
			Ended: []v1alpha1.UsageInterval{{Start: metav1.NewTime(start), End: metav1.NewTime(start.Add(each)), UsageFigures: v1alpha1.UsageFigures{
				Pods: 1, ResourcesDuration: accounts(1).ResourcesDuration, Amounts: map[v1.ResourceName]float64{v1.ResourceCPU: 0.1, v1.ResourceMemory: 0.2},
			}}},
		})
	}
	return status
}
