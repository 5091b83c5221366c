// Package model opens a GGUF file as a whole, with its weights checked and its tokenizer read, and puts it on a device.
package model

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/model/demo"
	"github.com/lockstep/lockstep/internal/ollama"
	"github.com/lockstep/lockstep/tokenizer"
	"github.com/lockstep/lockstep/transformer"
)

// Demo stands in place of a path for the model that is built into the program.
const Demo = "builtin:demo"

// OpenFile opens a path, or [Demo], without asking whether it can run.
func OpenFile(path string) (*gguf.File, error) {
	switch path {
	case Demo:
		return gguf.Parse(demo.GGUF())
	case "":
		return nil, errors.New("the model's path is empty")
	}
	return gguf.Open(path)
}

// Model is a file that can run.
type Model struct {
	File      *gguf.File
	Config    *transformer.Config
	Tokenizer *tokenizer.Tokenizer

	Suppressed []int32 // the tokens that the file says are never to be drawn
}

// Open opens and checks a file, but reads none of its matrices. The caller closes Model.File.
func Open(path string) (*Model, error) {
	f, err := OpenFile(path)
	if err != nil {
		return nil, err
	}
	m, err := Check(f)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s cannot run: %w", path, err), f.Close())
	}
	return m, nil
}

// Check says why a file cannot run, if it cannot.
func Check(f *gguf.File) (*Model, error) {
	config, err := transformer.ReadConfig(f)
	if err != nil {
		return nil, err
	}
	ollama.Mend(f, config.Vocab)
	tok, err := tokenizer.New(f.Metadata)
	if err != nil {
		return nil, err
	}
	if tok.Size() != config.Vocab {
		return nil, fmt.Errorf("its tokenizer has %d tokens, but its embeddings have %d", tok.Size(), config.Vocab)
	}
	fields := f.Metadata.Fields()
	suppressed := slices.DeleteFunc(slices.Clone(fields.Int32s("tokenizer.ggml.suppress_tokens", nil)), func(id int32) bool {
		return id < 0 || int(id) >= config.Vocab // a token that does not exist is never drawn anyway
	})
	if err := fields.Err(); err != nil {
		return nil, err
	}
	return &Model{File: f, Config: config, Tokenizer: tok, Suppressed: suppressed}, nil
}
