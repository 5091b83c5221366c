package kernelbench

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/verify/damage"
)

// FuzzParse checks that reading a kernel makes no weights, and that the kernel is written as a text for the same work.
func FuzzParse(f *testing.F) {
	for _, text := range append([]string{
		"MOE:q4_k+q4_k+f16:2/8x256x256,merged,gelu", "attention:4/2x32,rotary=8", "sample:9,temp=0.5,top-k=3,min-p=1e-3",
		"rowwise:64,layer-norm,group=8,position-bias,scalar-gate,sigmoid,add,scale,softcap",
	}, oneOfEachKind...) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var k *Kernel
		var err error
		require.Less(t, damage.Allocated(func() { k, err = Parse(text) }), 2000*len(text)+1<<20)
		if err != nil {
			return
		}
		twin, s := parsed(t, k.String())[0], step{"", 2, 1, 70}
		require.Equal(t, []any{k.String(), k.Call.String(), k.ops(s), k.Bytes(2, 1, 70)}, []any{twin.String(), twin.Call.String(), twin.ops(s), twin.Bytes(2, 1, 70)})
	})
}
