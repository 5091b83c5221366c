package cuda

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/tensor"
)

func openEmpty(t *testing.T, d driver.Driver, options Options) *backend {
	be, err := open(d, kernels.Limits{}, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, be.Close()) })
	return be
}

type oldDriver struct{ driver.Driver }

func (oldDriver) Version() (int, error) { return 12020, nil }

type mismatchedDriver struct{ driver.Driver }

func (mismatchedDriver) Init() error { return driver.ErrDriverMismatch }

func TestOpenSaysWhyAGPUWillNotDo(t *testing.T) {
	gpu := emu.New(emu.Options{Profile: emu.SM86})
	_, err := open(oldDriver{gpu}, kernels.Limits{}, Options{})
	assert.EqualError(t, err, "the NVIDIA driver supports CUDA 12.2, and 12.4 is needed: install driver 550 or later")
	_, err = open(mismatchedDriver{gpu}, kernels.Limits{}, Options{})
	assert.EqualError(t, err, "the NVIDIA driver did not start: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH; "+
		"the driver's parts differ in version: if it was just updated, restart the machine")
	_, err = open(claim{claim{gpu, driver.ComputeMajor, 7}, driver.ComputeMinor, 0}, kernels.Limits{}, Options{})
	assert.ErrorContains(t, err, "compute capability 7.0, and 7.5 (Turing) or later is needed")
	_, err = open(gpu, kernels.Limits{}, Options{Ordinal: 1})
	assert.EqualError(t, err, "there is no GPU 1: the driver sees 1, numbered from 0")
}

func TestNames(t *testing.T) {
	d := emu.New(emu.Options{})
	assert.Equal(t, "cuda:0", openEmpty(t, d, Options{}).Name())
	be := openEmpty(t, d, Options{Driver: Emulator})
	assert.Equal(t, "emu", be.Name())
	assert.Equal(t, "emulated H100", be.Description())
}

func TestRefusedAllocationsLeaveTheBackEndUsable(t *testing.T) {
	be := openEmpty(t, emu.New(emu.Options{Profile: emu.SM86}), Options{})
	_, err := be.NewBuffer(1<<20, 1<<13)
	assert.ErrorIs(t, err, driver.ErrOutOfMemory)
	assert.ErrorContains(t, err, "out of memory: 32768 MiB more is needed, and 24575 of its 24576 MiB are free")
	_, err = be.NewKV(kernels.KVLayout{Heads: 1, HeadDim: 12}, 1)
	assert.ErrorContains(t, err, "the head size is 12")
	_, err = be.NewMatrix(tensor.Tensor{Name: "w", Type: 25, Shape: []int{1, 1}})
	assert.EqualError(t, err, "tensor w is I16, and there are no kernels for that type")
	_, err = be.NewBuffer(1, 1)
	assert.NoError(t, err)
}

// The emulator delays each copy until it is waited for, so a stage that is reused too soon gives wrong values.
func TestCopiesLargerThanTheRing(t *testing.T) {
	const cols = 1001
	be := openEmpty(t, emu.New(emu.Options{}), Options{})
	want := make([]float32, (2*stages*stageBytes/4/cols+1)*cols)
	for i := range want {
		want[i] = float32(i)
	}
	b, err := be.NewBuffer(len(want)/cols, cols)
	require.NoError(t, err)
	require.NoError(t, be.Write(b, want))
	got := make([]float32, len(want)-3*cols)
	require.NoError(t, be.Read(got, b, 3))
	assert.True(t, assert.ObjectsAreEqual(bytesOf(want[3*cols:]), bytesOf(got)))
	assert.Panics(t, func() { _ = be.Read(got, b, 4) })
}

func TestAFailedKernelIsReportedByEveryLaterCall(t *testing.T) {
	l := openLayer(t, emu.New(emu.Options{}), small, Options{})
	b := small.batch(chunk{0, 0, 1})
	b.Rows[0].Token = int32(small.vocab) // one past the table
	l.Run(b)
	x := l.buffers[0]
	err := l.be.Read(make([]float32, x.Cols()), x, 0)
	assert.ErrorIs(t, err, driver.ErrIllegalAddress)
	assert.ErrorContains(t, err, "embed")
	l.Run(small.batch(chunk{0, 0, 2}))
	assert.Equal(t, err, l.be.Write(x, nil))
}

// badCompiler compiles only what loading weights needs.
type badCompiler struct{ driver.Driver }

func (d badCompiler) LoadModule(ptx string) (driver.Module, error) {
	if strings.Contains(ptx, ".entry repack(") {
		return d.Driver.LoadModule(ptx)
	}
	return 0, driver.ErrInvalidPTX
}

func TestAnErrorInCompileWaitsForTheNextRead(t *testing.T) {
	l := openLayer(t, badCompiler{emu.New(emu.Options{})}, small, Options{})
	l.Run(small.batch(chunk{0, 0, 1}))
	assert.EqualError(t, l.be.Read(nil, l.buffers[0], 0),
		"emulated H100: loading the embed_q6_k kernels: CUDA_ERROR_INVALID_PTX; update the NVIDIA driver, or use the CPU")
}

func TestBackEndsShareADriverAndFreeAllThatTheyTook(t *testing.T) {
	d := emu.New(emu.Options{})
	first := openEmpty(t, d, Options{})
	before, err := first.FreeMemory()
	require.NoError(t, err)

	var group sync.WaitGroup
	for range 2 {
		l := openLayer(t, d, small, Options{})
		group.Go(func() {
			l.Run(small.batch(chunk{0, 0, 2}))
			assert.NoError(t, l.be.Close())
			assert.ErrorIs(t, l.be.Write(l.buffers[0], nil), errClosed)
		})
	}
	group.Wait()
	after, err := first.FreeMemory()
	require.NoError(t, err)
	assert.Equal(t, before, after)
}
