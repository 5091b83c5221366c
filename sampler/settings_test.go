package sampler_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/setting/settingtest"
	"github.com/lockstep/lockstep/sampler"
)

func TestEverySettingReachesTheKernels(t *testing.T) {
	compiled := func(c sampler.Config) string {
		k, err := c.Compile(100, 100)
		require.NoError(t, err)
		return fmt.Sprintf("%+v", *k)
	}
	for _, s := range settingtest.Declared {
		c, defaults := settingtest.Unusual(), sampler.Defaults()
		if s.In(&c).Set(s.In(&defaults)); s.Name == "dry_sequence_breakers" {
			s.In(&c).SetZero() // the usual ones need a tokenizer
		}
		assert.NotEqual(t, compiled(settingtest.Unusual()), compiled(c), "Config.Compile must pass %s on", s.Field.Name)
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../docs/sampling.md")
	require.NoError(t, err)
	for _, s := range settingtest.Declared {
		row := fmt.Sprintf("--%s` | `%s`", s.Flag, s.Field.Name)
		assert.True(t, bytes.Contains(page, []byte(row)), "the table of settings in docs/sampling.md needs a row for --%s", s.Flag)
	}
}
