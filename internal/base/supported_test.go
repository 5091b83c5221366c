package base

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABackEndRefusesWhatItDoesNotList(t *testing.T) {
	type settings struct {
		TopK int
		TopA float32
	}
	r := Supports[settings]("cpu", "TopK")
	assert.NoError(t, r.Check(&settings{TopK: 1}))
	assert.ErrorContains(t, r.Check(&settings{TopA: 0.5}), "the cpu back end lacks the stage TopA")
}
