package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/test/harness"
)

const namespace = "default"

// act prints a heading, and starts the clock.
func (s *stage) act(title, text string) {
	fmt.Printf("\n== %s ==\n%s\n\n", title, text)
	s.began = time.Now()
}

func (s *stage) say(at time.Time, text string) {
	fmt.Printf("  %5.1fs  %s\n", at.Sub(s.began).Seconds(), text)
}

func (s *stage) create(objects ...client.Object) error {
	for _, object := range objects {
		if err := s.Client.Create(s.ctx, object); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) await(what string, done func() bool) error {
	err := wait.PollUntilContextTimeout(s.ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		return fmt.Errorf("waiting until %s: %w", what, err)
	}
	return nil
}

// lives lists the pods with a label.
func (s *stage) lives(key, value string) []harness.Life {
	return slices.DeleteFunc(s.history.All(), func(life harness.Life) bool { return life.Pod.Labels[key] != value })
}

func count(lives []harness.Life, test func(harness.Life) bool) int {
	n := 0
	for _, life := range lives {
		if test(life) {
			n++
		}
	}
	return n
}

func bound(life harness.Life) bool { return !life.Bound.IsZero() }
func ended(life harness.Life) bool { return !life.Ended.IsZero() }

// show prints a kubectl command and its output, once that has the text.
func (s *stage) show(text string, args ...string) error {
	var out string
	var failure error
	err := s.await("kubectl shows "+text, func() bool {
		out, failure = s.Kubectl(s.ctx, args...)
		return failure != nil || strings.Contains(out, text)
	})
	fmt.Printf("\n$ kubectl %s\n%s", strings.Join(args, " "), out)
	return errors.Join(failure, err)
}
