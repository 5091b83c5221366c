package lockstep_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/lockstep/lockstep/"

// layers lists the packages from the bottom up. A package's subfolders are part of its layer.
var layers = []string{
	"internal/version", "internal/damage", "internal/mmap", "internal/atomicfile", "internal/textfile",
	"internal/tensor", "internal/gguf", "internal/safetensors", "internal/demo",
	"internal/kvcache",
	"internal/constraint", "grammar", "internal/masktimes",
	"internal/tokenizer", "internal/toolcall",
	"internal/kernels", "internal/device",
	"internal/transformer",
	"internal/sampling", "sampler",
	"internal/model",
	"engine",
	"internal/convert", "internal/hub", "internal/measure", "internal/record", "internal/invariance", "internal/testmodel",
	"internal/selftest", "internal/kernelbench", "internal/server",
	"cmd/generate",
}

func TestImportsPointOnlyDown(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	require.NoError(t, err)
	layer := func(path string) int {
		return slices.IndexFunc(layers, func(l string) bool { return strings.HasPrefix(path+"/", module+l+"/") })
	}
	checked := 0
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		if paths[0]+"/" == module {
			continue
		}
		require.NotEqual(t, -1, layer(paths[0]), "%s needs a place in layers", paths[0])
		for _, imported := range paths[1:] {
			assert.LessOrEqual(t, layer(imported), layer(paths[0]), "%s imports %s", paths[0], imported)
			checked++
		}
	}
	assert.Greater(t, checked, len(layers))
}
