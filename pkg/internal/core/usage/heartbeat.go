package usage

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// HeartbeatPeriod is how often one record of the cluster is written while pods run. A pod that is deleted while no
// scheduler runs is charged until the latest write, and so for up to this long less than is known.
const HeartbeatPeriod = time.Minute

// Heartbeat has one of the records with running pods brought up to date: the one that has waited longest, so that
// one which cannot be written does not keep the turn.
func (b *Book) Heartbeat(now time.Time) {
	var payers []subject.ID
	for payer, a := range b.accounts {
		if len(a.running) > 0 {
			payers = append(payers, payer)
		}
	}
	if len(payers) == 0 {
		return
	}
	payer := slices.MinFunc(payers, func(x, y subject.ID) int {
		return cmp.Or(b.accounts[x].observed.Compare(b.accounts[y].observed), comparePayers(x, y))
	})
	b.accounts[payer].observe(now)
	b.changes = append(b.changes, subject.Change{ID: payer})
}
