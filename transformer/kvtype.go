package transformer

import (
	"slices"

	"github.com/lockstep/lockstep/kernels"
)

// WithKVType returns the Config of the model as it is loaded with [Options.KVType] t. Only PageBytes, WindowPageBytes and the
// caches that Walk shows depend on that. [ReadConfig] gives the one for F16.
func (c *Config) WithKVType(t kernels.KVType) *Config {
	with, shapes := *c, *c.shapes
	with.layers, with.shapes, with.pageBytes = slices.Clone(c.layers), &shapes, 0
	shapes.Config, shapes.layers = &with, slices.Clone(shapes.layers)
	for i := range with.layers {
		l := &with.layers[i]
		if !attends(*l) {
			continue
		}
		l.kv.Type = t
		a := *shapes.layers[i].attention
		a.kv, shapes.layers[i].attention = bareKV{layout: l.kv}, &a
		if l.source == i {
			with.pageBytes += l.kv.PageBytes()
		}
	}
	if c.hasMTP {
		with.pageBytes += with.layers[slices.IndexFunc(with.layers, attends)].kv.PageBytes()
	}
	return &with
}
