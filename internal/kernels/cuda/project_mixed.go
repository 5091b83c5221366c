package cuda

import "github.com/lockstep/lockstep/internal/tensor"

// projectMixedArgs mirrors ProjectMixed in project_mixed.cu.
type projectMixedArgs struct {
	q4, q6   projectArgs
	q4Blocks int32
}

// projectMixed adds one launch for both groups, and reports true, if they are what project_mixed.cu is for.
func (be *Backend) projectMixed(in *input, groups []group) bool {
	if in.rows != 1 || len(groups) != 2 || groups[0].first.typ != tensor.Q4_K || groups[1].first.typ != tensor.Q6_K {
		return false
	}
	c, whole := be.product("project", in, groups[0].first, groups[0].panels+groups[1].panels, 1)
	if whole.activations != 0 { // the row is too wide for a block to quantize
		return false
	}
	share := func(g group) (args projectArgs, blocks int) {
		g.product = whole
		g.product.geometry, g.product.panels = g.first.geometry, int32(g.panels)
		return g.projectArgs, ceilDiv(g.panels, int(whole.blockPanels))
	}
	q4, q4Blocks := share(groups[0])
	q6, q6Blocks := share(groups[1])
	c.module, c.name, c.blocks = "project_mixed", "project_mixed_row", grid(q4Blocks+q6Blocks, 1, 1)
	add(be, c, &projectMixedArgs{q4, q6, int32(q4Blocks)})
	return true
}
