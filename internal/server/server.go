// Package server puts an engine behind OpenAI's and Anthropic's HTTP APIs, and serves the lab, a page for looking inside decoding.
// docs/server.md is its manual.
package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/lockstep/lockstep/engine"
	"github.com/lockstep/lockstep/grammar"
	"github.com/lockstep/lockstep/internal/fileio/journal"
	"github.com/lockstep/lockstep/internal/record"
	"github.com/lockstep/lockstep/internal/toolcall"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/sampler"
	"github.com/lockstep/lockstep/tokenizer"
)

// Options say what is served, and to whom.
type Options struct {
	Path   string         // of the model
	Engine engine.Options // Batch is at least 1, and Warn is told of the server's failures too

	Name      string // of the model, in responses
	CheckName bool   // refuse requests that name another model
	NoLab     bool
	Lenient   bool // log the fields that are not supported, and go on

	// The defaults of requests:
	Sampling  func(sampler.Config) sampler.Config // changes the model's own, if it is set
	MaxTokens int                                 // 0 for none
	Variables map[string]json.RawMessage          // of the chat template

	Record string // the file to which each completion is appended; none if empty
	Source string // what its records call the model, if not Path

	APIKey  string   // none if empty
	Origins []string // of the pages that may call from a browser, besides the server's own

	MaxBody int64         // bytes
	Queue   int           // completions that may wait, beyond the batch that runs
	Timeout time.Duration // for a request from start to end; 0 is none
	Drain   time.Duration // how long a stop waits for requests to finish

	// Tests lower these limits.
	stall      time.Duration
	heldScores int
}

// Check finds the mistakes that need no model to be found.
func (o Options) Check() error {
	if o.MaxBody < 1 || o.Queue < 0 || o.Timeout < 0 || o.Drain < 0 {
		return errors.New("--max-body must be 1 or more, and --queue, --timeout and --drain 0 or more")
	}
	if strings.TrimSpace(o.APIKey) != o.APIKey || strings.ContainsFunc(o.APIKey, unicode.IsControl) {
		return errors.New("the API key has a blank at one end, or a control character such as a line end, so no client could send it")
	}
	_, err := trust(o.Origins)
	return err
}

const cachedGrammars = 16

// Server is a model that answers HTTP requests.
type Server struct {
	options     Options
	engine      *engine.Engine
	tokenizer   *tokenizer.Tokenizer
	chats       *chatModel
	grammars    *compilations[*grammar.Grammar]
	plans       *compilations[*toolcall.Plan]
	fingerprint string
	started     time.Time

	records *journal.Journal // nil if none are kept
	source  record.Model

	origins            *http.CrossOriginProtection
	admission          admission
	uploads, downloads slowClients
	groups             atomic.Uint64 // counts the requests that have had several choices
	metrics            *metrics
	log                *log.Logger
	noted              *lru.Cache[string, struct{}]
	failed             sync.Once // logs that the device has
}

// Open loads the model.
func Open(o Options) (*Server, error) {
	o.stall, o.heldScores = cmp.Or(o.stall, stallTimeout), cmp.Or(o.heldScores, maxHeldScores)
	s := &Server{options: o, started: time.Now(), admission: admission{size: o.Engine.Batch + o.Queue}, log: log.New(warner(o.Engine.Warn), "", 0)}
	var err error
	if s.origins, err = trust(o.Origins); err != nil {
		return nil, err
	}
	if o.Record != "" {
		if s.records, err = record.OpenLog(o.Record, s.log.Printf); err != nil {
			return nil, err
		}
	}
	if s.engine, err = engine.Open(o.Path, o.Engine); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	sum, err := record.HashModel(s.engine.File())
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.source = record.Model{Path: cmp.Or(o.Source, o.Path), SHA256: sum}
	s.tokenizer, s.metrics = s.engine.Tokenizer(), newMetrics(s.engine)
	s.uploads.size, s.downloads.size = max(s.admission.size, leastSlowClients), max(s.admission.size, leastSlowClients)
	turns := make(chan struct{}, max(2, runtime.GOMAXPROCS(0)/4))
	s.grammars, s.plans = newCompilations[*grammar.Grammar](turns), newCompilations[*toolcall.Plan](turns)
	s.noted = newCache[struct{}](maxNotes)
	s.chats = s.learnChat()
	if err := s.engine.Check(engine.Request{Prompt: []int32{0}, Sampling: s.newSettings().sampling}); errors.As(err, new(*sampler.SettingError)) {
		return nil, errors.Join(err, s.Close())
	}

	// Replicas with the same fingerprint do the same arithmetic.
	info := s.engine.Info()
	s.fingerprint = fmt.Sprintf("lockstep-%.16s-%s", sum, info.Device)
	if info.Invariant {
		s.fingerprint = fmt.Sprintf("lockstep-%.16s-invariant-%d", sum, info.Arithmetic)
	}
	if info.KVType != kernels.KVF16 {
		s.fingerprint += "-kv-" + info.KVType.String()
	}
	return s, nil
}

// note logs a line, unless it has done so lately.
func (s *Server) note(line string) {
	if known, _ := s.noted.ContainsOrAdd(line, struct{}{}); !known {
		s.log.Print(line)
	}
}

// A warner takes the log's lines. They can quote a client or a model, so they never go straight to a terminal.
type warner func(message string)

func (w warner) Write(line []byte) (int, error) {
	if w != nil {
		w(strings.TrimSuffix(string(line), "\n"))
	}
	return len(line), nil
}

func newCache[V any](size int) *lru.Cache[string, V] {
	cache, _ := lru.New[string, V](size) // only a size below 1 fails
	return cache
}

// Close frees the model, and lets go of the records.
func (s *Server) Close() (err error) {
	if s.engine != nil {
		err = s.engine.Close()
	}
	if s.records != nil {
		err = errors.Join(err, s.records.Close())
	}
	return err
}

// Info describes the engine.
func (s *Server) Info() engine.Info { return s.engine.Info() }

// Serve answers requests until ctx ends. Then it takes no more, and waits up to Options.Drain for those in flight.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	requests, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	server := &http.Server{
		Handler: s.guard(s.routes(), l.Addr()), ReadHeaderTimeout: s.options.stall, IdleTimeout: idleTimeout, ErrorLog: s.log,
		BaseContext: func(net.Listener) context.Context { return requests },
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	// An aborted request gets a moment to tell its client why.
	defer time.AfterFunc(s.options.Drain, func() { abort(errStopping) }).Stop()
	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.options.Drain+2*time.Second)
	defer cancel()
	if server.Shutdown(deadline) != nil {
		return server.Close()
	}
	return nil
}

// A route answers one path.
type route struct {
	method, path string
	public       bool // it needs no API key
	handle       func(*exchange) error
}

func (s *Server) routes() http.Handler {
	routes := []route{
		{"POST", "/v1/chat/completions", false, s.chatCompletion},
		{"POST", "/v1/completions", false, s.textCompletion},
		{"POST", "/v1/responses", false, s.response},
		{"POST", anthropicPath, false, s.message},
		{"POST", anthropicPath + "/count_tokens", false, s.countTokens},
		{"POST", "/tokenize", false, s.tokenize},
		{"POST", "/detokenize", false, s.detokenize},
		{"GET", "/tokenizer_info", false, s.tokenizerInfo},
		{"POST", "/apply-template", false, s.applyTemplate},
		{"GET", "/v1/models", false, s.listModels},
		{"GET", "/v1/models/{name...}", false, s.getModel},
		{"GET", "/health", true, s.health},
		{"GET", "/metrics", false, s.metrics.serve},
		{"", "/", true, func(x *exchange) error {
			return failf(http.StatusNotFound, "there is nothing at %.80q; the API has /v1/chat/completions, /v1/completions, /v1/responses, "+
				"/v1/messages and /v1/models", x.request.URL.Path)
		}},
	}
	if !s.options.NoLab {
		routes = append(routes, newLab(s).routes()...)
	}
	mux := http.NewServeMux()
	for _, r := range routes {
		mux.HandleFunc(r.path, func(w http.ResponseWriter, request *http.Request) { s.answer(r, w, request) })
	}
	return mux
}

func (s *Server) health(x *exchange) error {
	if err := s.engine.Status().Err; err != nil {
		return failf(http.StatusServiceUnavailable, "%v", err)
	}
	return x.reply(object{"status": "ok"})
}

func (s *Server) describeModel() object {
	return object{
		"id": s.options.Name, "object": "model", "created": s.started.Unix(), "owned_by": "lockstep",
		"max_model_len": s.engine.Info().Context,
	}
}

func (s *Server) listModels(x *exchange) error {
	return x.reply(object{"object": "list", "data": []object{s.describeModel()}})
}

func (s *Server) getModel(x *exchange) error {
	if name := x.request.PathValue("name"); name != s.options.Name {
		return s.unknownModel(name)
	}
	return x.reply(s.describeModel())
}

func (s *Server) unknownModel(name string) error {
	return &apiError{http.StatusNotFound, fmt.Sprintf("this server has the model %q, not %.80q", s.options.Name, name), "model", "model_not_found"}
}
