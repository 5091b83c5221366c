package sim

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/gpu/toolkit"
)

// wrap makes a module in which the instructions start on line 2.
func wrap(target int, instructions string) string {
	return fmt.Sprintf(".version 8.4 .target sm_%d .address_size 64 .global .align 4 .b8 far[8]; .entry k() { "+
		".reg .pred p; .reg .b16 h; .reg .b32 r; .reg .b64 d; .reg .f32 f; .reg .u32 u; .shared .align 4 .b8 cell[8];\n%s\nend: ret; }",
		target, instructions)
}

// forms returns the instructions that a line of testdata/forms.txt stands for.
func forms(line string) (all []string) {
	if before, rest, found := strings.Cut(line, "<"); found {
		choices, after, _ := strings.Cut(rest, ">")
		for choice := range strings.FieldsSeq(choices) {
			all = append(all, forms(before+strings.TrimSuffix(choice, "-")+after)...)
		}
	} else if at := strings.IndexAny(line, "XY"); at >= 0 {
		for _, register := range []string{"h", "r", "d"} {
			all = append(all, forms(strings.ReplaceAll(line, line[at:at+1], register))...)
		}
	} else {
		all = []string{line}
	}
	return all
}

func formLines(t testing.TB) []string {
	text, err := os.ReadFile("testdata/forms.txt")
	require.NoError(t, err)
	return strings.Split(strings.TrimSpace(string(text)), "\n")[1:]
}

// A form that the ISA does not have has no meaning to emulate.
func TestPtxasAcceptsEveryFormThatLoads(t *testing.T) {
	root := os.Getenv("LOCKSTEP_CUDA")
	if root == "" {
		t.Skip("needs ptxas: set LOCKSTEP_CUDA to the folder of a CUDA 12.4 toolkit")
	}
	for _, target := range []int{75, 80, 90} {
		var accepted []string
		for _, line := range formLines(t) {
			before := len(accepted)
			for _, form := range forms(line) {
				if _, err := compileText(wrap(target, form)); err == nil {
					accepted = append(accepted, form)
				}
			}
			assert.True(t, len(accepted) > before || target < 90, "no form of %s loads", line)
		}
		path := filepath.Join(t.TempDir(), "forms.ptx")
		require.NoError(t, os.WriteFile(path, []byte(wrap(target, strings.Join(accepted, "\n"))), 0o644))
		args := []string{"-O0", fmt.Sprint("-arch=sm_", target), "-o", path + ".cubin", path}
		report, err := toolkit.Command{Path: filepath.Join(root, "bin", "ptxas"), Args: args}.Run()
		for _, found := range regexp.MustCompile(`line (\d+); (?:error|fatal) *: (.*)`).FindAllStringSubmatch(report, -1) {
			line, _ := strconv.Atoi(found[1])
			t.Errorf("sm_%d: %s %s", target, accepted[line-2], found[2])
		}
		assert.NoError(t, err, "%.500s", report)
	}
}
