package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/internal/hub"
	"github.com/lockstep/lockstep/internal/record"
	"github.com/lockstep/lockstep/internal/server"
	"github.com/lockstep/lockstep/sampler"
)

const apiKeyVariable = "LOCKSTEP_API_KEY"

type serveCommand struct {
	model         modelFlags
	sampling      samplingFlags
	address, host string
	port          uint16
	think         bool
	effort        string
	variables     string
	options       server.Options
}

func newServeCommand() *cobra.Command {
	s := &serveCommand{}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve a model through OpenAI's and Anthropic's APIs, with a lab page for looking inside decoding",
		Example: `  generate serve -m model.gguf
  curl localhost:8080/v1/chat/completions -d '{"messages": [{"role": "user", "content": "Hello"}]}'`,
		RunE: s.run,
	}
	set, o := cmd.Flags(), &s.options
	s.model.register(set)
	set.StringVar(&s.address, "addr", "127.0.0.1:8080", "listen on `HOST:PORT`")
	set.StringVar(&s.host, "host", "127.0.0.1", "listen on `HOST`, in place of --addr")
	set.Uint16Var(&s.port, "port", 8080, "listen on `PORT`, in place of --addr")
	set.StringVar(&o.Name, "name", "", "call the model `NAME`, and refuse requests for another (default: take any name)")
	set.StringVar(&o.APIKey, "api-key", "", "demand this `KEY` of clients (default: $"+apiKeyVariable+", or none)")
	set.StringArrayVar(&o.Origins, "allow-origin", nil, "let pages from `ORIGIN`, or * for any, call from a browser (repeatable)")
	set.BoolVar(&o.NoLab, "no-lab", false, "serve only the API")
	set.BoolVar(&o.Lenient, "lenient", false, "log the fields of a request that are not supported, and answer it anyway")
	set.StringVar(&o.Record, "record", "", "append a record of each completion, prompt included, to `FILE`, which replay can check")
	set.Int64Var(&o.MaxBody, "max-body", 8<<20, "refuse a request of over `N` bytes")
	set.IntVar(&o.Queue, "queue", 256, "let `N` requests wait beyond the batch, and refuse more")
	set.DurationVar(&o.Timeout, "timeout", 30*time.Minute, "end a request after this `TIME`; 0 never does")
	set.DurationVar(&o.Drain, "drain", 30*time.Second, "when told to stop, give requests this `TIME` to finish")
	s.sampling.register(set)
	set.IntVarP(&o.MaxTokens, "max-tokens", "n", record.NoLimit, "stop after `N` tokens, unless a request says otherwise")
	registerTemplate(set)
	set.StringVar(&s.variables, "chat-template-kwargs", "{}", "give the template the variables of a `JSON` object")
	set.BoolVar(&s.think, "think", false, "turn thinking on, or off with --think=false, unless a request says otherwise")
	set.StringVar(&s.effort, "reasoning-effort", "", effortUsage+", unless a request says otherwise")
	s.model.registerDevice(set)
	s.model.registerEngine(set)
	s.model.registerSpeculation(set)
	return cmd
}

func (s *serveCommand) run(cmd *cobra.Command, _ []string) (err error) {
	o := s.options
	o.APIKey = cmp.Or(o.APIKey, os.Getenv(apiKeyVariable))
	inParts := cmd.Flags().Changed("host") || cmd.Flags().Changed("port")
	if inParts {
		s.address = net.JoinHostPort(strings.Trim(s.host, "[]"), fmt.Sprint(s.port))
	}
	switch _, _, badAddress := net.SplitHostPort(s.address); {
	case inParts && cmd.Flags().Changed("addr"):
		return usagef("give either --addr, or --host and --port")
	case badAddress != nil:
		return usagef("--addr is %q; write it as in 127.0.0.1:8080", s.address)
	case o.Check() != nil:
		return usageError{o.Check()}
	case s.options.APIKey == "" && cmd.Flags().Changed("api-key"):
		return usagef("--api-key is empty, which would let anyone in")
	case cmd.Flags().Changed("record") && (o.Record == "" || o.Record == standardInput):
		return usagef("--record needs the name of a file")
	}
	if err := s.readDefaults(cmd, &o); err != nil {
		return err
	}
	if o.Path, err = s.model.resolve(cmd); err != nil {
		return err
	}
	// A port that is taken shows before a long load, and clients that come early wait.
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		return fmt.Errorf("%w; choose another --addr or --port", err)
	}
	defer listener.Close()

	o.Engine, o.CheckName = s.model.engineOptions(), o.Name != ""
	o.Engine.Batch, o.Name = cmp.Or(o.Engine.Batch, defaultBatch), cmp.Or(o.Name, shortName(s.model.name))
	o.Source = s.model.name
	model, err := server.Open(o)
	if err != nil {
		return err
	}
	if o.APIKey == "" && !server.IsLoopback(listener.Addr().String()) {
		notef(cmd, "warning: anyone who can reach %s can use the model; --api-key prevents that", s.address)
	}
	notef(cmd, "Serving %s on %s at http://%s/v1", o.Name, model.Info().Device, listener.Addr())
	if o.Record != "" && !o.Engine.Invariant {
		notef(cmd, "warning: without --invariant, a record has no hash of its logits, and may not replay on another machine")
	}
	if !o.NoLab {
		notef(cmd, "The lab is at http://%s/", listener.Addr())
	}
	defer context.AfterFunc(cmd.Context(), func() {
		notef(cmd, "Stopping. Requests have %v to finish; a second signal ends them at once.", o.Drain)
	})()
	return cmp.Or(model.Serve(cmd.Context(), listener), model.Close())
}

// readDefaults reads the flags that a request may override, and the template.
func (s *serveCommand) readDefaults(cmd *cobra.Command, o *server.Options) (err error) {
	if _, err := s.sampling.apply(sampler.Defaults()); err != nil {
		return usageError{err}
	} else if o.MaxTokens < 1 && o.MaxTokens != record.NoLimit {
		return usagef("max-tokens is %d; it must be 1 or more, or -1 for no limit", o.MaxTokens)
	} else if json.Unmarshal([]byte(s.variables), &o.Variables) != nil || o.Variables == nil {
		return usagef(`--chat-template-kwargs must be a JSON object, as in {"reasoning_effort": "low"}`)
	}
	if s.effort != "" { // as a request's field does
		o.Variables["reasoning_effort"], _ = json.Marshal(s.effort)
		o.Variables["enable_thinking"] = strconv.AppendBool(nil, s.effort != "none")
	}
	if cmd.Flags().Changed("think") {
		o.Variables["enable_thinking"] = strconv.AppendBool(nil, s.think)
	}
	o.MaxTokens, o.Sampling = max(o.MaxTokens, 0), func(c sampler.Config) sampler.Config {
		c, _ = s.sampling.apply(c) // the flags have been checked, and so have the model's defaults
		return c
	}
	s.model.options.ChatTemplate, err = readTemplate(cmd)
	return err
}

// shortName names a model without showing clients where it is kept.
func shortName(model string) string {
	if hub.IsName(model) {
		return strings.TrimPrefix(model, "hf:")
	}
	return strings.TrimSuffix(filepath.Base(model), ".gguf")
}
