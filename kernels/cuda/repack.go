package cuda

import (
	"runtime"
	"sync"

	"github.com/lockstep/lockstep/internal/fileio/mmap"
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/tensor"
)

const (
	repackThreads   = 128
	floatPieceLines = 8 // Floats::Lines in layout.cuh

	// weightStageBytes is the size of the two stages that large matrices pass through. Each holds at least one panel.
	weightStageBytes = 4 * panelRows * maxCols
)

// repackArgs mirrors Repack in repack.cu.
type repackArgs struct {
	file, panels           driver.Ptr
	geometry               geometry
	rows, rowBytes, pieces int32
}

// stageBytes is the size of the stages that the matrix passes through.
func (m *matrix) stageBytes() int {
	if m.panels()*panelRows*m.Type().Bytes(m.Cols()) > stageBytes {
		return weightStageBytes
	}
	return stageBytes
}

// uploadMatrix sends the file's bytes a stage at a time, filling one while the GPU fetches and repacks the one before.
// The stream keeps each copy behind the kernel that reads the last, so one scratch serves them all.
func (be *backend) uploadMatrix(m *matrix, t tensor.Tensor) error {
	k, err := be.kernel(m.module("repack"), "repack", repackThreads, 0)
	if err != nil {
		return err
	}
	rowBytes, through := t.Type.Bytes(m.Cols()), &be.ring
	if m.stageBytes() > stageBytes {
		if through = &be.weightRing; through.stages == nil {
			if through.stages, err = be.newStages(2, weightStageBytes); err != nil {
				return err
			}
		}
	}
	room, pieces := len(through.stages[0].bytes), int(m.geometry.runs)
	if !t.Type.Quantized() {
		pieces = ceilDiv(int(m.geometry.rowLines), floatPieceLines)
	}
	args := repackArgs{be.reserve(&be.fileRows, room), m.lines, m.geometry, 0, int32(rowBytes), int32(pieces)}
	be.zero(m.lines, m.bytes())

	for data := t.Data[:m.Rows()*rowBytes]; len(data) > 0; {
		s := be.take(through)
		if s == nil {
			break
		}
		rows := min(len(data)/rowBytes, room/rowBytes/panelRows*panelRows)
		bytes, panels := rows*rowBytes, ceilDiv(rows, panelRows)
		copyMapped(s.bytes, data[:bytes])
		be.send(args.file, s, bytes)
		args.rows = int32(rows)
		launch(be.device, k, grid(ceilDiv(panels*pieces*panelRows, repackThreads), 1, 1), &args)
		data, args.panels = data[bytes:], args.panels+driver.Ptr(panels*m.panelBytes())
	}
	return nil
}

// copyMapped copies from a mapped file on several processors, since one alone is slower than the bus.
func copyMapped(dst, src []byte) {
	const leastShare = 256 << 10
	share := max(ceilDiv(len(src), runtime.GOMAXPROCS(0)), leastShare)
	var group sync.WaitGroup
	for at := 0; at < len(src); at += share {
		group.Go(func() {
			mmap.Guard(func() { copy(dst[at:], src[at:min(at+share, len(src))]) }) // a guard covers only its own goroutine
		})
	}
	group.Wait()
}
