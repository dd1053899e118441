package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-scheduler/muster/manifests"
)

func TestSimulateReportsEachTeam(t *testing.T) {
	inFolder(t, map[string]string{
		"vision.csv": traceHeader + "pretrain,0,36000,16\n", "speech.csv": traceHeader + "tune,7200,3600,8\n",
		"off.yaml": strings.ReplaceAll(string(manifests.SchedulerConfig()), "name: CapacityScheduling", "name: Packing"),
	})
	const teams = "--trace vision.csv --trace speech.csv --nodes 2 "
	for args, want := range map[string]string{
		"--quota vision=8:16,speech=8":                        "LOST TO RECLAIM speech 8 - 8.0 0 0.0 0 0.0 vision 8 16 192.0 1 32.0 1 32.0 ",
		"--quota vision=8 --quota speech=8 -o csv":            "nodes,reclaims,reclaimed_gpu_seconds pretrain,0,0,46800,3600,16,1,115200,Succeeded,vision,shipped,2,1,115200 ",
		"--quota vision=8,speech=8 --rack-size 1 -o csv":      "nodes,racks,reclaims,reclaimed_gpu_seconds pretrain,0,0,46800,3600,16,1,115200,Succeeded,vision,shipped,2,2,1,115200 ",
		"--quota vision=8,speech=8 -o json":                   `"team": "vision", "min": 8, "gpuSeconds": 691200, "evictions": 1, "lostGPUSeconds": 115200, "reclaims": 1, "reclaimedGPUSeconds": 115200`,
		"--quota vision=8,speech=8 --config shipped,off.yaml": "vision shipped 2 8 - 192.0 1 32.0 1 32.0 vision off.yaml 2 - - 160.0 0 0.0 0 0.0 ",
		"--quota vision=:8 --config off.yaml,shipped":         "On 2 nodes: pretrain of vision, with 16 GPUs",
		"--quota vision=8 --config off.yaml":                  "Config off.yaml does not enable CapacityScheduling",
		"--quota vision=24":                                   "Team speech has no quota, so nothing is reclaimed from it. The minimums add up to 24 GPUs and 2 nodes have 16",
		"--quota visoin=8":                                    `error: there is a quota for "visoin", which is no team; the teams are ["speech" "vision"]`,
		"--quota vision":                                      `error: --quota is "vision", and must be TEAM=MIN`,
		"--quota vision=:":                                    `error: --quota is "vision=:", and must be TEAM=MIN`,
		"--quota vision=-1":                                   `error: --quota of "vision": the min is "-1"`,
		"--quota vision=1:2:3":                                `error: --quota of "vision": the max is "2:3"`,
		"--quota vision=9:8":                                  `error: --quota of "vision": the min is 9, which is above its max of 8`,
		"--quota vision=1,vision=2":                           `error: --quota names "vision" twice`,
	} {
		out, err := simulated(t, teams+args)
		if err != nil {
			out = fmt.Sprint("error: ", err)
		}
		if !strings.Contains(strings.Join(strings.Fields(out), " ")+" ", want) {
			t.Errorf("%s: no %q in\n%s", args, want, out)
		}
	}
}
