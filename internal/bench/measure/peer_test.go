package measure

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lockstep/lockstep/internal/model"
)

func TestThePeerGetsTheSameSplit(t *testing.T) {
	cpu := func(layers int) model.Share { return model.Share{Device: "cpu", Layers: layers} }
	gpu := func(name string, layers int) model.Share { return model.Share{Device: name, Layers: layers, Budget: 1} }
	for want, plan := range map[string]*model.Plan{
		"-ngl 0":                         nil,
		"-ngl 999 -ts 0/33":              {Shares: []model.Share{gpu("cuda:1", 32)}},
		"-ngl 21 -ts 8/13":               {Shares: []model.Share{cpu(12), gpu("cuda:0", 8), gpu("cuda:1", 12)}},
		"-ngl 999 --n-cpu-moe 30 -ts 49": {Shares: []model.Share{cpu(0), gpu("cuda:0", 48)}, CPUExperts: 30},
	} {
		assert.Equal(t, want, strings.Join(Peer{Plan: plan}.placement(), " "))
	}
}
