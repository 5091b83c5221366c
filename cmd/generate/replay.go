package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/internal/fileio/textfile"
	"github.com/lockstep/lockstep/internal/record"
)

type replayCommand struct {
	model    modelFlags
	textOnly bool

	done, differing int // records
}

func newReplayCommand() *cobra.Command {
	r := &replayCommand{}
	cmd := &cobra.Command{
		Use:   "replay [flags] FILE",
		Short: "Run the records of --json, --out or serve --record again, and report the first difference in each",
		Args:  cobra.ExactArgs(1),
		RunE:  r.run,
	}
	set := cmd.Flags()
	set.StringVarP(&r.model.name, "model", "m", "", "GGUF `FILE`, or hf:OWNER/REPO[:QUANT] (default: the one in each record)")
	set.BoolVar(&r.textOnly, "text", false, "only print the recorded text, which needs no model")
	r.model.registerDevice(set)
	kvType := set.Lookup("kv-type")
	kvType.Usage, kvType.DefValue = "refuse records whose KV cache is not of this `TYPE` (default: each runs with its own)", ""
	set.IntVar(&r.model.options.Batch, "batch", defaultBatch, "run up to `N` records at once")
	return cmd
}

func (r *replayCommand) run(cmd *cobra.Command, args []string) error {
	text, err := readText(cmd, args[0], textfile.NoLimit)
	if err != nil {
		return err
	}
	records, failures, err := record.Parse(text)
	var cutOff error // as by a crash, which is no reason to leave the others unchecked
	if errors.Is(err, io.ErrUnexpectedEOF) && len(records) > 0 {
		cutOff, err = inFile(args[0], fmt.Errorf("%w: the last record is cut off", err)), nil
	}
	if failures > 0 {
		notef(cmd, "warning: %d of the job's completions failed, and have no record", failures)
	}
	if err == nil && len(records) == 0 {
		err = errors.New("there are no records in it")
	}
	if err != nil {
		return inFile(args[0], err)
	}
	if r.textOnly {
		for _, rec := range records {
			if err := printf(cmd, "%s\n", rec.Text); err != nil {
				return err
			}
		}
		return cutOff
	}

	for r.done < len(records) {
		group := records[r.done:]
		for i, rec := range group {
			if first := group[0]; rec.Model != first.Model || rec.Engine.Arithmetic != first.Engine.Arithmetic ||
				rec.Config.Context != first.Config.Context || rec.Config.Invariant != first.Config.Invariant ||
				rec.Config.ChatTemplate != first.Config.ChatTemplate || rec.Config.KVType != first.Config.KVType {
				group = group[:i]
				break
			}
		}
		if err := r.replay(cmd, group); err != nil {
			return fmt.Errorf("record %d: %w (--text prints the recorded text without running it)", r.done+1, err)
		}
	}
	if r.differing > 0 {
		return errors.Join(fmt.Errorf("%d of %d records differ", r.differing, len(records)), cutOff)
	}
	return cutOff
}

// origin says which line of a job, or which response, a record is from.
func origin(r *record.Record) string {
	if r.ID != nil {
		return fmt.Sprintf(" (id %.80s)", r.ID)
	} else if r.Line > 0 {
		return fmt.Sprintf(" (line %d)", r.Line)
	}
	return ""
}

// replay runs records that one engine can serve.
func (r *replayCommand) replay(cmd *cobra.Command, records []record.Record) error {
	first, flags := records[0], r.model
	if flags.name = cmp.Or(flags.name, first.Model.Path); flags.name == "" {
		return errors.New("it names no model; give one with -m")
	}
	if given := flags.options.KVType; cmd.Flags().Changed("kv-type") && given != first.Config.KVType {
		return fmt.Errorf("it was made with --kv-type %s, and cannot be replayed with %s", first.Config.KVType, given)
	}
	path, err := flags.resolve(cmd)
	if err != nil {
		return err
	}
	options := flags.engineOptions()
	options.Context, options.Invariant = first.Config.Context, first.Config.Invariant
	options.ChatTemplate, options.KVType = first.Config.ChatTemplate, first.Config.KVType
	options.Batch = min(cmp.Or(options.Batch, defaultBatch), len(records))
	e, err := engine.Open(path, options)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; say where the model is with -m", err)
	} else if err != nil {
		return err
	}
	defer e.Close()

	sum, err := record.HashModel(e.File())
	if err != nil {
		return err
	}
	if sum != first.Model.SHA256 {
		notef(cmd, "warning: the model file differs: the record's SHA-256 is %.64q, and that of %s is %q", first.Model.SHA256, path, sum)
	}
	if now := e.Info().Arithmetic; now != first.Engine.Arithmetic {
		notef(cmd, "warning: the arithmetic version differs: the record's is %d, and this program's is %d", first.Engine.Arithmetic, now)
	}
	if !first.Config.Invariant {
		notef(cmd, "warning: the run did not use --invariant, so its logits are not checked and its tokens may differ")
	}

	replayer := record.NewReplayer(e)
	return record.InOrder(cmd.Context(), len(records), options.Batch,
		func(ctx context.Context, i int) (string, error) { return replayer.Replay(ctx, &records[i]) },
		func(i int, difference string) error {
			r.done++
			if difference != "" {
				r.differing++
				return printf(cmd, "record %d differs: %s%s\n", r.done, difference, origin(&records[i]))
			}
			checked := "tokens"
			if records[i].LogitsSHA256 != "" {
				checked = "tokens and logits"
			}
			return printf(cmd, "record %d matches: the same %d %s on %s\n", r.done, len(records[i].Tokens), checked, e.Info().Device)
		})
}
