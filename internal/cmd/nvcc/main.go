// Nvcc compiles CUDA C++ to the PTX that is committed, so that building and testing need no CUDA toolkit.
//
// Usage, from a go:generate line:
//
//	go run ./internal/cmd/nvcc [-o DIR] FILE.cu|PATTERN...
//
// FILE.cu becomes DIR/FILE.ptx. A source with a line such as
//
//	// nvcc:each TYPE F16 Q8_0
//
// is compiled once for each word, with the macro TYPE defined as that word, to FILE_f16.ptx and FILE_q8_0.ptx.
// Several such lines give every combination.
//
// Each file ends with a comment for each kernel, which gives its registers on an H100.
//
// Variants compile in parallel, and only if their source, a header of theirs or the compiler has changed: see package toolkit.
// Generated PTX in DIR that no source in the given sources' folders produces any more is removed.
//
// The compiler is $LOCKSTEP_CUDA/bin/nvcc, or else the one on PATH. It must be release 12.4, whose output is the same
// on every machine and loads on drivers from 550 on.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

func main() {
	out := flag.String("o", "ptx", "the `folder` that receives the PTX")
	flag.Parse()
	if err := generate(*out, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "nvcc:", err)
		os.Exit(1)
	}
}

func generate(out string, patterns []string) error {
	c, err := findCompiler()
	if err != nil {
		return err
	}
	var wanted []variant
	produced := map[string]string{} // from each output to its source, whether that is wanted or not
	for _, pattern := range patterns {
		sources, err := filepath.Glob(pattern)
		if err != nil || len(sources) == 0 {
			return fmt.Errorf("no file matches %s", pattern)
		}
		for _, source := range sources {
			all, err := variants(source)
			if err != nil {
				return err
			}
			wanted = append(wanted, all...)
			if err := listOutputs(produced, filepath.Dir(source)); err != nil {
				return err
			}
		}
	}
	if len(wanted) == 0 {
		return errors.New("name the sources to compile")
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, v := range wanted {
		group.Go(func() error {
			if ctx.Err() != nil { // the others would only repeat the first error
				return nil
			}
			return generateVariant(c, out, v)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return removeStale(out, produced)
}

func generateVariant(c compiler, out string, v variant) error {
	raw, err := c.compile(v)
	if err != nil {
		return err
	}
	ptx, err := tidy(raw, v.source, c.owns)
	if err != nil {
		return err
	}
	registers, err := c.registers(ptx)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(out, v.output), []byte(ptx+registers), 0o644)
}

// listOutputs adds to produced the outputs of every source in a folder.
func listOutputs(produced map[string]string, dir string) error {
	sources, _ := filepath.Glob(filepath.Join(dir, "*.cu"))
	for _, source := range sources {
		all, err := variants(source)
		if err != nil {
			return err
		}
		for _, v := range all {
			if other, taken := produced[v.output]; taken && other != source {
				return fmt.Errorf("%s and %s both produce %s", other, source, v.output)
			}
			produced[v.output] = source
		}
	}
	return nil
}

// removeStale leaves PTX that was written by hand.
func removeStale(out string, produced map[string]string) error {
	paths, _ := filepath.Glob(filepath.Join(out, "*.ptx"))
	for _, path := range paths {
		if produced[filepath.Base(path)] != "" {
			continue
		}
		ptx, err := os.ReadFile(path)
		if err == nil && strings.HasPrefix(string(ptx), generatedFrom) {
			err = os.Remove(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A variant is one compilation of a source file.
type variant struct {
	source string
	output string // a base name
	flags  []string
}

var eachDirective = regexp.MustCompile(`(?m)^// nvcc:each (\w+) (.+)$`)

func variants(source string) ([]variant, error) {
	text, err := os.ReadFile(source)
	if err != nil {
		return nil, err
	}
	name := strings.TrimSuffix(filepath.Base(source), ".cu")
	all := []variant{{source: source, output: name + ".ptx"}}
	for _, each := range eachDirective.FindAllStringSubmatch(string(text), -1) {
		var more []variant
		for _, v := range all {
			for _, word := range strings.Fields(each[2]) {
				output := strings.TrimSuffix(v.output, ".ptx") + "_" + strings.ToLower(word) + ".ptx"
				more = append(more, variant{source, output, slices.Concat(v.flags, []string{"-D" + each[1] + "=" + word})})
			}
		}
		all = more
	}
	return all, nil
}
