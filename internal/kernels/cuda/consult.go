package cuda

import (
	"github.com/lockstep/lockstep/internal/kernels"
	"github.com/lockstep/lockstep/internal/kernels/cuda/driver"
)

const (
	routeThreads = 256
	errandBytes  = 12
)

// routeArgs mirrors Route in route.cu.
type routeArgs struct {
	count, scores, factors                              driver.Ptr
	chosen, weights, places, picks, placeCount, errands driver.Ptr
	answers, y                                          driver.Ptr
	scoreCols, experts, used, width                     int32
	errandCount, errandLen                              int32
}

// consultArgs mirrors Consult in consult.cu.
type consultArgs struct {
	gate               gateArgs
	errands            driver.Ptr
	expertLines, plain int32
}

// Consult implements [kernels.Operations].
func (be *Backend) Consult(_ *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, scores kernels.Buffer, e *kernels.Experts) {
	gate, up, down := e.Gate.(*matrix), e.Up.(*matrix), e.Down.(*matrix)
	rows, places := be.plan.rows, be.plan.rows*e.Used
	errandLen := min(be.tileRows(rows, gate, 2), be.tileRows(rows, down, 1))
	r := &routeArgs{
		count: be.batchWord(rowCountAt), scores: address(scores), factors: address(e.Factors), answers: address(e.Out), y: address(y),
		scoreCols: int32(scores.Cols()), experts: int32(e.Count), used: int32(e.Used), width: int32(y.Cols()),
		errandCount: int32(min(places, e.Count+places/errandLen)), errandLen: int32(errandLen),
	}
	lists := []*driver.Ptr{&r.chosen, &r.weights, &r.places, &r.picks, &r.placeCount, &r.errands}
	room := be.reserve(&be.routes, len(lists)*places*errandBytes)
	for i, list := range lists {
		*list = room + driver.Ptr(i*places*errandBytes)
	}
	add(be, call{"route", "route", grid(rows, 1, 1), routeThreads, 0}, r)
	if rows > 1 {
		add(be, call{"route", "sort_choices", grid(1, 1, 1), routeThreads, 0}, r)
	}

	in, hidden := be.allRows(x).normalized(norm), be.allRows(e.Hidden)
	in.picks, in.count, in.rows = r.picks, r.placeCount, places
	hidden.count, hidden.rows = r.placeCount, places
	if gate.typ == up.typ {
		be.runErrands(r, e.Hidden, in, gate, consultArgs{gate: gateArgs{up: up.lines, function: e.Function}})
	} else {
		be.runErrands(r, e.Hidden, in, up, consultArgs{plain: 1})
		be.runErrands(r, e.Hidden, in, gate, consultArgs{gate: gateArgs{function: e.Function}})
	}
	be.runErrands(r, e.Out, hidden, down, consultArgs{plain: 1})
	add(be, call{"route", "combine", grid(rows, ceilDiv(y.Cols(), routeThreads), 1), routeThreads, 0}, r)
}

// runErrands completes the arguments of one product, and adds its launch.
func (be *Backend) runErrands(r *routeArgs, y kernels.Buffer, in *input, m *matrix, args consultArgs) {
	panels, matrices := m.panels()/int(r.experts), 1+int(flag(args.gate.up != 0))
	var c call
	c, args.gate.product = be.splitProduct("consult", in, m, matrices*panels, matrices, int(r.errandLen), int(r.errandCount))
	c.blocks.Y = uint32(r.errandCount)
	args.gate.gate, args.gate.y, args.gate.yCols, args.gate.outputs = m.lines, address(y), int32(y.Cols()), int32(y.Cols())
	args.errands, args.expertLines = r.errands, int32(panels)*m.geometry.panelLines
	add(be, c, &args)
}
