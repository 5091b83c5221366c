package cuda

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
	"github.com/lockstep/lockstep/internal/kernels/cuda/emu"
)

func TestAPlainReadLoadsEachByteOnce(t *testing.T) {
	d := emu.New(emu.Options{})
	be, err := Open(claim{d, driver.MultiprocessorCount, 3}, kernels.Limits{}, Options{}) // 12 blocks share 32 tiles
	require.NoError(t, err)
	defer be.Close()
	read, err := be.PlainRead(1)
	require.NoError(t, err)
	require.NoError(t, read(2))
	counted := d.Counters()["ceiling"]
	assert.EqualValues(t, 2<<20, counted.BytesLoaded)
	assert.EqualValues(t, 2<<20/32, counted.SectorsLoaded)
}
