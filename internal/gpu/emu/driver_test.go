package emu_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/internal/gpu/emu"
)

func second[T any](_ T, err error) error { return err }

// elsewhere runs f on another OS thread than the test's, which is locked.
func elsewhere(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- f()
	}()
	return <-result
}

func TestCallsNeedInitAndACurrentContext(t *testing.T) {
	assert.ErrorIs(t, second(emu.New(emu.Options{}).DeviceCount()), driver.ErrNotInitialized)

	g := open(t, emu.Options{})
	assert.ErrorIs(t, second(g.Device(1)), driver.ErrInvalidDevice)
	err := elsewhere(func() error { return second(g.Alloc(4)) })
	assert.ErrorIs(t, err, driver.ErrInvalidContext)
	assert.ErrorContains(t, err, "Alloc: CUDA_ERROR_INVALID_CONTEXT: the context is not current on this OS thread")
	assert.NoError(t, elsewhere(func() error {
		assert.NoError(t, g.SetContext(g.context))
		return second(g.Alloc(4))
	}))
	require.NoError(t, g.SetContext(0))
	assert.ErrorIs(t, g.WaitStream(g.stream), driver.ErrInvalidContext)
}

func TestProfilesDescribeTheirDevices(t *testing.T) {
	for profile, want := range map[emu.Profile][]int{emu.H100: {9, 0, 132, 232448}, emu.SM86: {8, 6, 82, 101376}, emu.T4: {7, 5, 40, 65536}} {
		g := open(t, emu.Options{Profile: profile})
		for i, attribute := range []driver.DeviceAttribute{
			driver.ComputeMajor, driver.ComputeMinor, driver.MultiprocessorCount, driver.MaxSharedBytesOptIn,
		} {
			assert.Equal(t, want[i], must(g.DeviceAttribute(0, attribute)))
		}
		assert.Contains(t, must(g.DeviceName(0)), "emulated")
	}
}

func TestModulesMustSuitTheDevice(t *testing.T) {
	hopper := strings.Replace(header, "sm_80", "sm_90", 1)
	assert.NoError(t, second(open(t, emu.Options{}).LoadModule(hopper)))
	g := open(t, emu.Options{Profile: emu.SM86})
	assert.ErrorIs(t, second(g.LoadModule(hopper)), driver.ErrInvalidPTX)
	assert.ErrorIs(t, second(g.LoadModule(strings.Replace(header, "8.4", "8.5", 1))), driver.ErrUnsupportedPTX)
	assert.ErrorContains(t, second(g.LoadModule(header+".entry k() { .shared .b8 s[49153]; st.shared.b8 [s], 0; }")),
		"kernel k has 49153 bytes of static shared memory")
	assert.ErrorIs(t, second(g.Function(must(g.LoadModule(header)), "absent")), driver.ErrNotFound)
}

func TestLaunchLimits(t *testing.T) {
	g := open(t, emu.Options{})
	f := g.kernel("programs", "read_shared")
	valid := launch(f, 1, 256, must(g.Alloc(1024)), int32(1))
	valid.SharedBytes = 48 << 10
	for want, spoil := range map[string]func(*driver.Launch){
		"257 threads in a block; its bound is 256": func(l *driver.Launch) { l.Block.X++ },
		"block [1 1 65]":                      func(l *driver.Launch) { l.Block = driver.Dim{X: 1, Y: 1, Z: 65} },
		"grid [0 1 1]":                        func(l *driver.Launch) { l.Grid.X = 0 },
		"grid [1 65536 1]":                    func(l *driver.Launch) { l.Grid.Y = 65536 },
		"over 49152 needs the opt-in":         func(l *driver.Launch) { l.SharedBytes++ },
		"takes 12 bytes of parameters, not 8": func(l *driver.Launch) { l.Params = l.Params[:8] },
	} {
		l := *valid
		spoil(&l)
		err := g.LaunchKernel(&l, g.stream)
		assert.ErrorIs(t, err, driver.ErrInvalidValue)
		assert.ErrorContains(t, err, "kernel read_shared")
		assert.ErrorContains(t, err, want)
	}
	assert.NoError(t, g.run(valid), "a refused launch does not stick")

	valid.SharedBytes = 100 << 10
	require.NoError(t, g.SetFunctionAttribute(f, driver.MaxDynamicSharedBytes, 100<<10))
	assert.NoError(t, g.run(valid))

	small := open(t, emu.Options{Profile: emu.SM86})
	f = small.kernel("programs", "read_shared")
	assert.ErrorIs(t, small.SetFunctionAttribute(f, driver.MaxDynamicSharedBytes, 100<<10), driver.ErrInvalidValue)
}

func TestMemoryIsAccountedAndCopiesAreChecked(t *testing.T) {
	g := open(t, emu.Options{})
	p, host := must(g.Alloc(100)), must(g.AllocHost(200))
	free, total, err := g.MemoryInfo()
	require.NoError(t, err)
	assert.EqualValues(t, 100, total-free)
	assert.ErrorIs(t, second(g.Alloc(int(total))), driver.ErrOutOfMemory)
	assert.ErrorIs(t, second(g.Alloc(0)), driver.ErrInvalidValue)

	assert.NoError(t, g.Upload(p+1, host[101:], g.stream))
	assert.ErrorContains(t, g.Upload(p+1, host[100:], g.stream), "100 bytes at offset 1 of an allocation (100 bytes)")
	assert.ErrorContains(t, g.Memset(p-1, 0, 1, g.stream), "offset -1")
	assert.ErrorContains(t, g.Download(make([]byte, 4), p, g.stream), "not pinned")
	assert.ErrorIs(t, g.Upload(p, host[:1], 0), driver.ErrInvalidHandle)

	assert.ErrorIs(t, g.Free(p+1), driver.ErrInvalidValue)
	assert.NoError(t, g.Free(p))
	assert.ErrorIs(t, g.Free(p), driver.ErrInvalidValue)
	assert.NoError(t, g.FreeHost(host))
	assert.ErrorIs(t, g.FreeHost(host), driver.ErrInvalidValue)
}

func TestDownloadOfUnwrittenBytesFails(t *testing.T) {
	g := open(t, emu.Options{})
	p := must(g.Alloc(200))
	require.NoError(t, g.run(launch(g.kernel("programs", "copy"), 1, 20, p, g.put(make([]float32, 20)), int32(1))))
	require.NoError(t, g.Memset(p+80, 7, 49, g.stream))
	require.NoError(t, g.Memset(p+130, 7, 70, g.stream))
	assert.Equal(t, []byte{0, 0, 7, 7}, get[byte](g, p, 129)[78:82])

	require.NoError(t, g.Download(must(g.AllocHost(190)), p+10, g.stream))
	assert.ErrorContains(t, g.WaitStream(g.stream), "nothing wrote byte 119 of the 190 bytes at offset 10")
}

func TestWorkHappensAsLateAsItMay(t *testing.T) {
	g := open(t, emu.Options{})
	p, host, uploaded := must(g.Alloc(3)), must(g.AllocHost(2)), must(g.NewEvent())
	upload := func(value byte, to driver.Ptr) {
		host[0] = value
		require.NoError(t, g.Upload(to, host[:1], g.stream))
	}
	upload(1, p)
	upload(2, p+1) // too early: the first has not happened
	require.NoError(t, g.RecordEvent(uploaded, g.stream))
	host[1] = 9
	require.NoError(t, g.Download(host[1:], p, g.stream))
	require.NoError(t, g.WaitEvent(uploaded))
	upload(3, p+2)
	require.NoError(t, g.WaitStream(must(g.NewStream())))
	assert.EqualValues(t, 9, host[1], "nothing has waited for the download")

	assert.Equal(t, []byte{2, 2, 3}, get[byte](g, p, 3))
	assert.EqualValues(t, 2, host[1])
	assert.Equal(t, emu.Calls{Uploads: 3, UploadBytes: 3, Downloads: 2, DownloadBytes: 4}, g.Calls())
}

func TestDestroyedStreamsFinishTheirWork(t *testing.T) {
	g := open(t, emu.Options{})
	p, s, event := must(g.Alloc(1)), must(g.NewStream()), must(g.NewEvent())
	require.NoError(t, g.Memset(p, 5, 1, s))
	require.NoError(t, g.DestroyStream(s))
	require.NoError(t, g.DestroyEvent(event))
	assert.Equal(t, []byte{5}, get[byte](g, p, 1))
	assert.ErrorIs(t, g.WaitStream(s), driver.ErrInvalidHandle)
	assert.ErrorIs(t, g.WaitEvent(event), driver.ErrInvalidHandle)
}

func TestGraphsReplayWhatWasCaptured(t *testing.T) {
	g := open(t, emu.Options{})
	count, order := g.put(int32(0)), must(g.Alloc(64))
	l := launch(g.kernel("programs", "arrival_order"), 1, 32, count, order)
	require.NoError(t, g.BeginCapture(g.stream))
	require.NoError(t, g.LaunchKernel(l, g.stream))
	require.NoError(t, g.LaunchKernel(l, g.stream))
	clear(l.Params) // the graph has its own copy
	graph := must(g.EndCapture(g.stream))
	exec := must(g.InstantiateGraph(graph))
	require.NoError(t, g.DestroyGraph(graph))
	assert.Equal(t, []int32{0}, get[int32](g, count, 1), "capturing runs nothing")

	g.ResetCounters()
	for range 3 {
		require.NoError(t, g.LaunchGraph(exec, g.stream))
	}
	assert.Equal(t, emu.Calls{GraphLaunches: 3}, g.Calls())
	assert.Equal(t, []int32{6}, get[int32](g, count, 1))
	assert.EqualValues(t, 6, g.Counters()["arrival_order"].Launches)

	require.NoError(t, g.DestroyGraphExec(exec))
	assert.ErrorIs(t, g.LaunchGraph(exec, g.stream), driver.ErrInvalidHandle)
}

func TestCaptureForbidsCalls(t *testing.T) {
	g := open(t, emu.Options{})
	p, event := must(g.Alloc(4)), must(g.NewEvent())
	for name, call := range map[string]func() error{
		"Alloc":      func() error { return second(g.Alloc(4)) },
		"AllocHost":  func() error { return second(g.AllocHost(4)) },
		"Free":       func() error { return g.Free(p) },
		"LoadModule": func() error { return second(g.LoadModule(header)) },
		"WaitStream": func() error { return g.WaitStream(g.stream) },
		"WaitEvent":  func() error { return g.WaitEvent(event) },
	} {
		require.NoError(t, g.BeginCapture(g.stream))
		assert.ErrorIs(t, call(), driver.ErrCaptureUnsupported, name)
		_, err := g.EndCapture(g.stream)
		assert.ErrorIs(t, err, driver.ErrCaptureInvalidated)
		assert.ErrorContains(t, err, name+" was called during graph capture")
	}

	require.NoError(t, g.BeginCapture(g.stream))
	assert.ErrorIs(t, g.BeginCapture(g.stream), driver.ErrIllegalState)
	require.NoError(t, g.RecordEvent(event, g.stream))
	assert.NoError(t, elsewhere(func() error {
		assert.NoError(t, g.SetContext(g.context))
		assert.ErrorIs(t, second(g.EndCapture(g.stream)), driver.ErrIllegalState)
		return second(g.Alloc(4))
	}), "a capture binds only its own thread")
	require.NoError(t, second(g.EndCapture(g.stream)))
	assert.ErrorIs(t, g.WaitEvent(event), driver.ErrCapturedEvent)
}

func TestGraphCannotOutliveItsModule(t *testing.T) {
	g := open(t, emu.Options{})
	module := must(g.LoadModule(header + ".entry k() { ret; }"))
	l := launch(must(g.Function(module, "k")), 1, 1)
	require.NoError(t, g.BeginCapture(g.stream))
	require.NoError(t, g.LaunchKernel(l, g.stream))
	exec := must(g.InstantiateGraph(must(g.EndCapture(g.stream))))
	require.NoError(t, g.UnloadModule(module))
	assert.ErrorIs(t, g.LaunchKernel(l, g.stream), driver.ErrInvalidHandle)
	require.NoError(t, g.LaunchGraph(exec, g.stream))
	assert.ErrorContains(t, g.WaitStream(g.stream), "module was unloaded")
}
