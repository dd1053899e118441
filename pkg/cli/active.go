package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

type activeChange struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Active    bool   `json:"active"`
}

// activeCommand is resume, or pause.
func activeCommand(e *env, active bool) *cobra.Command {
	verb, short := "pause", "Park a gang or run: no further pod of it starts, and none is evicted"
	if active {
		verb, short = "resume", "Resume a parked gang or run, and reset its count of requeues"
	}
	return e.command(&cobra.Command{Use: verb + " [KIND/]NAME", Short: short, Args: cobra.RangeArgs(1, 2)}, func(args []string) error {
		s, err := e.find(args)
		if err != nil {
			return err
		}
		record := s.record
		if record == nil {
			return fmt.Errorf("%s is in no gang or run that has a RunRecord", s)
		}
		if !active && record.Status.Phase == v1alpha1.PhaseFinished {
			return fmt.Errorf("%s has finished", nameOf(record))
		}
		patch := fmt.Appendf(nil, `{"spec": {"active": %t}}`, active)
		if _, err := e.RunRecords(record.Namespace).Patch(e.ctx, record.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return err
		}
		if done, err := structured(&e.printer, activeChange{record.Namespace, record.Spec.Subject.Kind, record.Spec.Subject.Name, active}); done {
			return err
		}
		outcome := verb + "d"
		if record.IsActive() == active {
			outcome = "unchanged"
		}
		_, err = fmt.Fprintln(e.out, plain(nameOf(record).String()), outcome)
		return err
	})
}
