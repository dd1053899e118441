package main

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// bindAll is the floor: it decides nothing, and posts one binding for each pod, and then one Event. Like a scheduler,
// it runs until it is ended.
func bindAll(ctx context.Context, kubeconfig string) error {
	connection, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	connection.QPS, connection.Burst, connection.ContentType = qps, qps, runtime.ContentTypeProtobuf
	kube, err := kubernetes.NewForConfig(connection)
	if err != nil {
		return err
	}
	pods, podsErr := kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	nodes, nodesErr := kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err := errors.Join(podsErr, nodesErr); err != nil {
		return err
	}
	for _, post := range []func(context.Context, kubernetes.Interface, *v1.Pod, string) error{bind, announce} {
		var group errgroup.Group
		group.SetLimit(64)
		for i := range pods.Items {
			group.Go(func() error { return post(ctx, kube, &pods.Items[i], nodes.Items[i%len(nodes.Items)].Name) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}

func bind(ctx context.Context, kube kubernetes.Interface, pod *v1.Pod, node string) error {
	binding := &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: v1.ObjectReference{Kind: "Node", Name: node}}
	return kube.CoreV1().Pods(namespace).Bind(ctx, binding, metav1.CreateOptions{})
}

func announce(ctx context.Context, kube kubernetes.Interface, pod *v1.Pod, node string) error {
	_, err := kube.EventsV1().Events(namespace).Create(ctx, &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, EventTime: metav1.NowMicro(), ReportingController: "floor", ReportingInstance: "floor",
		Type: v1.EventTypeNormal, Action: "Binding", Reason: "Scheduled", Note: "Successfully assigned " + pod.Name + " to " + node,
		Regarding: v1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: pod.Name, UID: pod.UID},
	}, metav1.CreateOptions{})
	return err
}
