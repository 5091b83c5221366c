package main

import (
	"fmt"
	"text/tabwriter"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/record"
)

// printTrace lists the kernels of the first step that decodes after a job's prompt.
func (g *generateCommand) printTrace(job record.Job) error {
	kernels, err := g.engine.Trace(g.cmd.Context(), job.Prompt, job.Request().Sampling)
	if err != nil {
		return err
	}
	notef(g.cmd, "One step after %d prompt tokens on %s, waiting for each kernel in turn:", len(job.Prompt), g.engine.Info().Device)
	if kernels[0].Counters == nil {
		warnIfEmulated(g.cmd, g.engine.Info().Device)
	}
	table := tabwriter.NewWriter(g.cmd.ErrOrStderr(), 0, 0, 2, ' ', tabwriter.AlignRight)
	total, costs := engine.Kernel{Operation: "All"}, "µs\tGB/s"
	if kernels[0].Counters != nil {
		total.Counters, total.Modelled = &engine.Counters{}, &engine.Modelled{}
		costs = "launches\twarp instructions\tloaded\tstored\tbank conflicts\t" + modelledHeader
	}
	fmt.Fprintf(table, "kernel\ttypes\tshape\tbytes\t%s\t  label\n", costs)
	for _, k := range kernels {
		if k.Device != g.engine.Info().Device {
			k.Label += " on " + k.Device
		}
		fmt.Fprintln(table, traceRow(k)+"  "+k.Label)
		total.Bytes, total.Time = total.Bytes+k.Bytes, total.Time+k.Time
		if sum, c := total.Counters, k.Counters; c != nil {
			sum.Launches += c.Launches
			sum.Instructions += c.Instructions
			sum.BytesLoaded += c.BytesLoaded
			sum.BytesStored += c.BytesStored
			sum.BankConflicts += c.BankConflicts
			total.Modelled.Fast += k.Modelled.Fast
			total.Modelled.Nominal += k.Modelled.Nominal
			total.Modelled.Slow += k.Modelled.Slow
		}
	}
	fmt.Fprintln(table, traceRow(total))
	if total.Modelled != nil {
		fmt.Fprint(table, modelledNote)
	}
	return table.Flush()
}

func traceRow(k engine.Kernel) string {
	row := fmt.Sprintf("%s\t%s\t%s\t%d\t", k.Operation, k.Types, k.Shape, k.Bytes)
	if c := k.Counters; c != nil {
		m := k.Modelled
		return row + fmt.Sprintf("%d\t%d\t%d\t%d\t%d\t%s\t", c.Launches, c.Instructions, c.BytesLoaded, c.BytesStored, c.BankConflicts,
			modelledCell(m.Fast.Seconds()*1e6, m.Nominal.Seconds()*1e6, m.Slow.Seconds()*1e6))
	}
	return row + fmt.Sprintf("%.1f\t%.1f\t", k.Time.Seconds()*1e6, float64(k.Bytes)/float64(max(k.Time, 1)))
}

const (
	modelledHeader = "modelled µs (range)"
	modelledNote   = "Modelled times estimate an H100's, from a model that has not been calibrated. They are not measurements.\n"
)

func modelledCell(fast, nominal, slow float64) string {
	return fmt.Sprintf("%.1f (%.1f-%.1f)", nominal, fast, slow)
}
