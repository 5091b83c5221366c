package hf

import (
	"encoding/binary"
	"errors"
	"math"
	"strings"

	"github.com/lockstep/lockstep/internal/tokenizer"
)

// Field numbers of sentencepiece_model.proto, the format of tokenizer.model.
const (
	modelPieces, modelTrainer, modelNormalizer = 1, 2, 3
	pieceName, pieceScore, pieceType           = 1, 2, 3 // the types are numbered as in GGUF

	trainerAlgorithm, trainerSpaceAsSuffix = 3, 24
	algorithmUnigram, algorithmBPE         = 1, 2

	normalizerCharacterMap, normalizerAddPrefix, normalizerSqueezeSpaces, normalizerEscapeSpaces = 2, 3, 4, 5
)

// readSentencePiece replaces the tokens of v with those of a tokenizer.model, and sets the rules if none are set.
func readSentencePiece(data []byte, v *vocabulary) error {
	var r protoReader
	model := r.parse(data)
	trainer, normalizer := r.parse(model.last(modelTrainer).bytes), r.parse(model.last(modelNormalizer).bytes)
	v.names, v.kinds, v.scores = nil, nil, nil
	for _, field := range model[modelPieces] {
		piece := r.parse(field.bytes)
		name, kind := string(piece.last(pieceName).bytes), int32(piece.number(pieceType, uint64(tokenizer.Normal)))
		if kind == tokenizer.UserDefined {
			name = strings.ReplaceAll(name, spaceMark, " ")
		}
		v.names, v.kinds = append(v.names, name), append(v.kinds, kind)
		v.scores = append(v.scores, math.Float32frombits(uint32(piece.number(pieceScore, 0))))
	}
	switch {
	case r.broken || len(v.names) == 0 || !model.has(modelTrainer) || !model.has(modelNormalizer):
		return errors.New("tokenizer.model is not a whole SentencePiece model; download it again, or tokenizer.json")
	case trainer.number(trainerAlgorithm, algorithmUnigram) != algorithmBPE:
		return unsupported("a tokenizer.model that is not BPE, such as a unigram one,")
	case len(normalizer.last(normalizerCharacterMap).bytes) > 0:
		return unsupported("a tokenizer.model that normalizes characters")
	case normalizer.number(normalizerSqueezeSpaces, 1) != 0 || normalizer.number(normalizerEscapeSpaces, 1) == 0 ||
		trainer.number(trainerSpaceAsSuffix, 0) != 0:
		return unsupported("a tokenizer.model that removes, moves or does not escape spaces")
	}
	if !v.isSentencePiece() {
		v.metadata["tokenizer.ggml.model"] = "llama"
		v.metadata["tokenizer.ggml.pre"] = "default"
		v.metadata["tokenizer.ggml.add_space_prefix"] = normalizer.number(normalizerAddPrefix, 1) != 0
	}
	return nil
}

// A message holds the values of a protocol buffer by field number.
type message map[uint64][]field

type field struct {
	number uint64 // a varint, or the bits of a float
	bytes  []byte // a string or a nested message
}

func (m message) has(key uint64) bool { return len(m[key]) > 0 }

func (m message) last(key uint64) field {
	if !m.has(key) {
		return field{}
	}
	return m[key][len(m[key])-1]
}

func (m message) number(key, fallback uint64) uint64 {
	if !m.has(key) {
		return fallback
	}
	return m.last(key).number
}

// A protoReader reads the wire format of protocol buffers, and remembers whether any was malformed.
type protoReader struct {
	rest   []byte
	broken bool
}

func (r *protoReader) parse(data []byte) message {
	m := message{}
	for r.rest = data; len(r.rest) > 0 && !r.broken; {
		var f field
		tag := r.varint()
		switch tag & 7 {
		case 0:
			f.number = r.varint()
		case 1:
			r.take(8)
		case 2:
			f.bytes = r.take(r.varint())
		case 5:
			if b := r.take(4); !r.broken {
				f.number = uint64(binary.LittleEndian.Uint32(b))
			}
		default:
			r.broken = true
		}
		m[tag>>3] = append(m[tag>>3], f)
	}
	return m
}

func (r *protoReader) varint() uint64 {
	value, n := binary.Uvarint(r.rest)
	r.broken = r.broken || n <= 0
	r.rest = r.rest[max(n, 0):]
	return value
}

func (r *protoReader) take(n uint64) (b []byte) {
	if n > uint64(len(r.rest)) {
		r.broken = true
		return nil
	}
	b, r.rest = r.rest[:n], r.rest[n:]
	return b
}
