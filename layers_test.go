package lockstep_test

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/lockstep/lockstep/"

// layers lists the packages from the bottom up. A package's subfolders are part of its layer, unless they are listed too.
var layers = []string{
	"internal/version", "internal/verify/damage", "internal/fileio", "internal/exact", "internal/jinja", "internal/spelling", "internal/setting", "internal/codebook",
	"tensor", "internal/base", "gguf", "internal/ollama", "internal/model/demo", "tokenizer", "internal/thought",
	"kvcache", "internal/speculate",
	"grammar", "internal/toolcall",
	"internal/gpu", "kernels", "internal/model/options", "internal/trace", "internal/verify/conformance", "internal/model/device",
	"transformer",
	"sampler", "internal/setting/settingtest",
	"internal/convert", "internal/hub",
	"internal/model",
	"engine",
	"internal/record", "internal/verify", "internal/bench", "internal/server",
	"internal/cmd", "cmd/generate",
}

func TestImportsPointOnlyDown(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	require.NoError(t, err)
	layer := func(folder string) int {
		for folder, ours := strings.CutPrefix(folder, module); ours && folder != "."; folder = path.Dir(folder) {
			if at := slices.Index(layers, folder); at >= 0 {
				return at
			}
		}
		return -1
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
