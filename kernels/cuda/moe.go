package cuda

import (
	"github.com/lockstep/lockstep/internal/gpu/driver"
	"github.com/lockstep/lockstep/kernels"
)

const (
	routeThreads    = 256
	expertTileBytes = 12
)

// These mirror Gating in gating.cuh, Router in route.cuh, Route in route.cu, and MoE and MoEDown in moe.cu.
type (
	gatingArgs struct {
		gateBias, upBias driver.Ptr
		clamped          int32
	}
	routerArgs struct {
		logits, scales, chosen, weights driver.Ptr
		logitCols, experts, used        int32
	}
	routeArgs struct {
		router                                  routerArgs
		count, places, picks, placeCount, tiles driver.Ptr
		outputs, bias, y                        driver.Ptr
		epilogue                                epilogueArgs
		width, tileCount, tileLen               int32
	}
	moeArgs struct {
		glu                gluArgs
		gating             gatingArgs
		router             routerArgs
		tiles              driver.Ptr
		prefetch           prefetchArgs
		expertLines, plain int32
	}
	moeDownArgs struct {
		gemv          gemvArgs
		router        routerArgs
		down, bias, y driver.Ptr
		epilogue      epilogueArgs
		prefetch      prefetchArgs
		expertLines   int32
	}
)

// MoE implements [kernels.Operations].
func (be *backend) MoE(_ *kernels.Batch, y, x kernels.Buffer, norm kernels.Norm, routerLogits kernels.Buffer, e *kernels.Experts) {
	r := &routeArgs{
		router: routerArgs{
			logits: address(routerLogits), scales: address(e.Scales),
			logitCols: int32(routerLogits.Cols()), experts: int32(e.Count), used: int32(e.Used),
		},
		count: be.batchWord(rowCountAt), outputs: address(e.Out), bias: address(e.DownBias), y: address(y), width: int32(y.Cols()),
	}
	places := be.plan.rows * e.Used
	lists := []*driver.Ptr{&r.router.chosen, &r.router.weights, &r.places, &r.picks, &r.placeCount, &r.tiles}
	room := be.reserve(&be.routes, len(lists)*places*expertTileBytes)
	for i, list := range lists {
		*list = room + driver.Ptr(i*places*expertTileBytes)
	}
	in := be.allRows(x).normalized(norm)
	if be.plan.rows == 1 && be.ownsInput(e.Gate.(*matrix), 1) && be.ownsInput(e.Up.(*matrix), 1) && be.ownsInput(e.Down.(*matrix), e.Used) {
		be.moeRow(y, in, r.router, e)
	} else {
		be.moeRows(y, in, r, e)
	}
}

// expertLines is the size of one expert's part of a matrix.
func expertLines(m *matrix, e *kernels.Experts) int32 {
	return int32(m.panels()/e.Count) * m.geometry.panelLines
}

func gatingOf(e *kernels.Experts) gatingArgs {
	return gatingArgs{address(e.GateBias), address(e.UpBias), flag(e.Clamped)}
}

// eachGLU calls add for the one launch of the experts' GLU, or for two if its matrices differ in type.
func eachGLU(e *kernels.Experts, add func(m *matrix, args *moeArgs)) {
	gate, up := e.Gate.(*matrix), e.Up.(*matrix)
	if gate.Type() == up.Type() {
		add(gate, &moeArgs{glu: gluArgs{up: up.lines, activation: e.Activation}, gating: gatingOf(e)})
		return
	}
	add(up, &moeArgs{plain: 1})
	add(gate, &moeArgs{glu: gluArgs{activation: e.Activation}, gating: gatingOf(e)})
}

// addExperts completes the arguments of a matmul whose grid has a row for each tile or choice, and adds its launch.
func (be *backend) addExperts(name string, y kernels.Buffer, in *input, m *matrix, e *kernels.Experts, args *moeArgs, tileRows, tiles int) {
	matrices := 1 + int(flag(args.glu.up != 0))
	c, gemv := be.splitGemv("moe", in, m, matrices*m.panels()/e.Count, matrices, tileRows, tiles)
	c.name, c.blocks.Y, args.expertLines = name, uint32(tiles), expertLines(m, e)
	args.glu.gemv, args.glu.gate, args.glu.y, args.glu.yCols, args.glu.outputs = gemv, m.lines, address(y), int32(y.Cols()), int32(y.Cols())
	add(be, c, args)
	be.reading(reads{other: min(tiles, e.Count) * matrices * int(args.expertLines) * lineBytes})
}

// moeRow is two launches: routing and the GLU, and then down and the weighted sum.
func (be *backend) moeRow(y kernels.Buffer, in *input, router routerArgs, e *kernels.Experts) {
	down := e.Down.(*matrix)
	runs, panels := e.Used*int(down.geometry.runs), down.panels()/e.Count
	eachGLU(e, func(m *matrix, args *moeArgs) {
		args.router = router
		if args.plain == 0 {
			args.prefetch.add(down, panels, 0, be.prefetchLines()/2/(e.Used*panels))
		}
		be.addExperts("moe_glu_row", e.Hidden, in, m, e, args, 1, e.Used)
	})

	blockPanels := be.blockPanels(panels, runs, 1, 1, 1)
	args := &moeDownArgs{
		gemv:   gemvArgs{input: be.allRows(e.Hidden).inputArgs, geometry: down.geometry, panels: int32(panels), blockPanels: int32(blockPanels)},
		router: router, down: down.lines, bias: address(e.DownBias), y: address(y), expertLines: expertLines(down, e),
	}
	sharedBytes := runs * (layouts[down.Type()].activations.runBytes + blockPanels*unitBytes)
	add(be, call{down.module("moe"), "moe_down_row", grid(ceilDiv(panels, blockPanels), 1, 1), gemvThreads, sharedBytes}, args)
	be.reading(reads{other: e.Used * int(args.expertLines) * lineBytes, prefetch: &args.prefetch})
	be.plan.last = producer{y: y, epilogues: []*epilogueArgs{&args.epilogue}}
}

// moeRows sorts the batch's choices by expert, so that the rows that share one share a reading of its weights.
func (be *backend) moeRows(y kernels.Buffer, in *input, r *routeArgs, e *kernels.Experts) {
	rows, places, down := be.plan.rows, be.plan.rows*e.Used, e.Down.(*matrix)
	tileRows := ragged.rows
	if !be.useExpertTiles(e) {
		tileRows = min(be.tileRows(rows, e.Gate.(*matrix), 2), be.tileRows(rows, down, 1))
	}
	tiles := min(places, e.Count+places/tileRows)
	r.tileLen, r.tileCount = int32(tileRows), int32(tiles)
	add(be, call{"route", "route", grid(rows, 1, 1), routeThreads, 0}, r)
	add(be, call{"route", "sort_choices", grid(1, 1, 1), kernels.MaxExperts, 0}, r)

	hidden := be.allRows(e.Hidden)
	hidden.count, hidden.rows, hidden.byPlace = r.placeCount, places, true
	if be.useExpertTiles(e) {
		be.expertTiles(in, hidden, r, e)
	} else {
		in.picks, in.count, in.rows, in.byPlace = r.picks, r.placeCount, places, true
		eachGLU(e, func(m *matrix, args *moeArgs) {
			args.tiles = r.tiles
			be.addExperts("moe_tile", e.Hidden, in, m, e, args, tileRows, tiles)
		})
		be.addExperts("moe_tile", e.Out, hidden, down, e, &moeArgs{tiles: r.tiles, plain: 1}, tileRows, tiles)
	}
	add(be, call{"route", "combine", grid(rows, ceilDiv(y.Cols(), routeThreads), 1), routeThreads, 0}, r)
	be.plan.last = producer{y: y, epilogues: []*epilogueArgs{&r.epilogue}}
}
