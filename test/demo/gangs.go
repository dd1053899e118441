package main

import (
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/test/harness"
)

func (s *stage) competingGangs() error {
	const size = 6
	gangs := []string{"first", "second", "third"}
	s.act("Gangs", "The cluster has 32 GPUs. The oldest gang needs 40. Three more need 24 each, and their pods\narrive interleaved: placed one by one, each would get a part and none would start.")

	objects := []client.Object{harness.PodGroup(namespace, "colossus", 10)}
	for i := range 10 {
		objects = append(objects, harness.Pod(namespace, fmt.Sprint("colossus-", i), harness.In("colossus"), harness.GPUs(4)))
	}
	for _, gang := range gangs {
		objects = append(objects, harness.PodGroup(namespace, gang, size))
	}
	for i := range size {
		for _, gang := range gangs {
			objects = append(objects, harness.Pod(namespace, fmt.Sprint(gang, "-", i), harness.In(gang), harness.GPUs(4), harness.RunFor(2*time.Second)))
		}
	}
	if err := s.create(objects...); err != nil {
		return err
	}
	for _, gang := range gangs {
		members := func() []harness.Life { return s.lives(pgv1alpha1.PodGroupLabel, gang) }
		if err := s.await(gang+" starts", func() bool { return count(members(), bound) == size }); err != nil {
			return err
		}
		lives := members()
		slices.SortFunc(lives, func(a, b harness.Life) int { return a.Rank - b.Rank })
		s.say(lives[0].Bound, fmt.Sprintf("%-6s starts whole: bindings %d to %d", gang, lives[0].Rank, lives[size-1].Rank))
		if err := s.await(gang+" ends", func() bool { return count(members(), ended) == size }); err != nil {
			return err
		}
	}
	return s.show("8 of 10 fit", "muster", "queue")
}
