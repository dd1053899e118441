package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// pickRecord returns an unfinished one whose subject's name has a prefix, or nil.
func (s *soak) pickRecord(dice *rand.Rand, prefix string) *v1alpha1.RunRecord {
	records := slices.DeleteFunc(s.allRecords(), func(record v1alpha1.RunRecord) bool {
		return record.Status.Phase == v1alpha1.PhaseFinished || !strings.HasPrefix(record.Spec.Subject.Name, prefix)
	})
	if len(records) == 0 {
		return nil
	}
	return &records[dice.IntN(len(records))]
}

// pauseGang has a gang give its room back, and resumes the last one that did.
func (s *soak) pauseGang(dice *rand.Rand) {
	s.resumeGang()
	if s.paused = s.pickRecord(dice, "endless"); s.paused != nil {
		s.story.add("pause " + s.paused.Spec.Subject.Name)
		s.Patch(s.paused, `{"spec": {"active": false, "evict": true}}`)
	}
}

func (s *soak) resumeGang() {
	if s.paused != nil {
		s.Patch(s.paused, `{"spec": {"active": true}}`)
		s.paused = nil
	}
}

func (s *soak) promoteRun(dice *rand.Rand) {
	if record := s.pickRecord(dice, "deploy"); record != nil {
		s.story.add("promote " + record.Spec.Subject.Name)
		s.Patch(record, fmt.Sprintf(`{"spec": {"promotion": %d}}`, time.Now().UnixMilli()))
	}
}
