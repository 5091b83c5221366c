package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/hub"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/kernels"
)

// An inspection is what `inspect` reports.
type inspection struct {
	Version  int                  `json:"gguf_version"`
	Metadata map[string]any       `json:"metadata"`
	Types    map[string]typeTotal `json:"types"`
	Memory   *memoryNeeded        `json:"memory,omitempty"`
	Plan     *plan                `json:"plan,omitempty"`
	CanRun   bool                 `json:"can_run"`
	Reason   string               `json:"reason,omitempty"`
}

type typeTotal struct {
	Tensors    int `json:"tensors"`
	Parameters int `json:"parameters"`
	Bytes      int `json:"bytes"`
}

type memoryNeeded struct {
	WeightBytes int `json:"weight_bytes"`
	Context     int `json:"ctx"`
	KVBytes     int `json:"kv_bytes"`
}

// A plan is where the model would go with these flags, or why it would be refused.
type plan struct {
	Devices    []model.Share `json:"devices"`
	CPUExperts int           `json:"n_cpu_moe"`
	Context    int           `json:"ctx"`
	KVTokens   int           `json:"kv_tokens"`
	Fits       bool          `json:"fits"`
	Summary    string        `json:"summary"`
}

func newInspectCommand() *cobra.Command {
	var flags modelFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "inspect [flags]",
		Short: "Show a model's metadata, tensors and memory needs, whether it can run, and where it would go",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.check(cmd); err != nil {
				return err
			}
			in := inspection{Metadata: map[string]any{}, Types: map[string]typeTotal{}}
			f, err := model.OpenHead(cmd.Context(), flags.name, hub.Options{})
			if refused, ok := errors.AsType[*hub.CannotRunError](err); ok {
				in.Reason = refused.Reason.Error()
			} else if err != nil {
				return err
			} else {
				defer f.Close()
				if err := in.read(f, flags.options); err != nil {
					return err
				}
			}
			if asJSON {
				return printJSON(cmd, in)
			}
			return printf(cmd, "%s", in.table())
		},
	}
	flags.register(cmd.Flags())
	flags.registerPlacement(cmd.Flags())
	flags.registerSizes(cmd.Flags(), 1)
	flags.registerKVType(cmd.Flags())
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func (in *inspection) read(f *gguf.File, o model.Options) error {
	in.Version = f.Version
	for key, value := range f.Metadata {
		in.Metadata[key] = summarize(reflect.ValueOf(value))
	}
	for _, t := range f.Tensors {
		sum := in.Types[t.Type.String()]
		in.Types[t.Type.String()] = typeTotal{sum.Tensors + 1, sum.Parameters + t.Rows()*t.Cols(), sum.Bytes + t.Bytes()}
	}
	m, err := model.Check(f)
	if err != nil {
		in.Reason = err.Error()
		return nil
	}
	p, err := m.Plan(o)
	refused, tooLarge := errors.AsType[*model.FitError](err)
	var outcome any = p
	if tooLarge {
		p, outcome = refused.Plan, refused
	} else if err != nil {
		return err
	}
	context := p.Limits.Context
	in.Plan = &plan{p.Shares, p.CPUExperts, context, p.Pages * kernels.PageLen, !tooLarge, fmt.Sprint(outcome)}
	in.CanRun, in.Memory = true, &memoryNeeded{m.Config.WeightBytes(), context, m.ContextBytes(o, context)}
	return nil
}

// summarize returns a metadata value in a form that JSON can hold, with a long array replaced by its length.
func summarize(v reflect.Value) any {
	const longArray = 16
	switch {
	case v.Kind() == reflect.Interface:
		return summarize(v.Elem())
	case v.Kind() == reflect.Slice && v.Len() > longArray:
		return arrayLength{v.Len()}
	case v.Kind() == reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = summarize(v.Index(i))
		}
		return items
	case v.CanFloat() && !(math.Abs(v.Float()) <= math.MaxFloat64):
		return fmt.Sprint(v.Float())
	}
	return v.Interface()
}

type arrayLength struct {
	Length int `json:"length"`
}

func (a arrayLength) String() string { return fmt.Sprintf("[%d items]", a.Length) }

func (in *inspection) table() string {
	if in.Version == 0 { // there is no file to show
		return fmt.Sprintf("It cannot run: %s.\n", in.Reason)
	}
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "GGUF version %d\n\n", in.Version)
	for _, key := range slices.Sorted(maps.Keys(in.Metadata)) {
		fmt.Fprintf(w, "%s\t%s\n", printable(key), printable(fmt.Sprint(in.Metadata[key])))
	}
	fmt.Fprint(w, "\ntype\ttensors\tparameters\tsize\n")
	for _, name := range slices.Sorted(maps.Keys(in.Types)) {
		t := in.Types[name]
		fmt.Fprintf(w, "%s\t%d\t%d\t%s\n", name, t.Tensors, t.Parameters, mebibytes(t.Bytes))
	}
	if in.CanRun {
		m := in.Memory
		fmt.Fprintf(w, "\nIt can run, in %s for the weights and up to %s for a context of %d tokens.\n",
			mebibytes(m.WeightBytes), mebibytes(m.KVBytes), m.Context)
		fmt.Fprintf(w, "%s: %s.\n", map[bool]string{true: "Plan", false: "It does not fit"}[in.Plan.Fits], in.Plan.Summary)
	} else {
		fmt.Fprintf(w, "\nIt cannot run: %s.\n", in.Reason)
	}
	_ = w.Flush() // a strings.Builder cannot fail
	return out.String()
}

// printable shortens text from a file, and escapes whatever a terminal would act on.
func printable(text string) string {
	const longest = 72
	quoted := fmt.Sprintf("%.*q", longest, text)
	if utf8.RuneCountInString(text) > longest {
		return quoted[1:len(quoted)-1] + "..."
	}
	return quoted[1 : len(quoted)-1]
}

func mebibytes(n int) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
