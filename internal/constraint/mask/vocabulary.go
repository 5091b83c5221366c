// Package mask finds the tokens that a parser's state allows. docs/grammars.md derives the method step by step.
package mask

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/constraint/lexeme"
)

// maxPiece is the most bytes that a token may have.
const maxPiece = 4096

// Bits has bit id%32 of word id/32 for each token.
type Bits []uint32

func (b Bits) set(id int32)      { b[id>>5] |= 1 << (id & 31) }
func (b Bits) unset(id int32)    { b[id>>5] &^= 1 << (id & 31) }
func (b Bits) has(id int32) bool { return b[id>>5]>>(id&31)&1 != 0 }

// A Vocabulary never changes, so any number of grammars may share it.
type Vocabulary struct {
	pieces [][]byte // empty for the tokens that are not text
	ends   []int32

	trie
	plainRoot, otherRoot int32 // plain tokens have a trie of their own, which most masks need not walk

	plain     Bits
	spans     []uint16 // [tokens] lexeme.Span of each
	closers   Bits     // the tokens that close a JSON string
	reopeners []int32  // the tokens for which lexeme.Reopens holds
	upTo      []Bits   // [longest+1] the tokens whose span is at most the index
}

// NewVocabulary indexes a copy of the pieces.
func NewVocabulary(pieces [][]byte, ends []int32) (*Vocabulary, error) {
	v := &Vocabulary{pieces: make([][]byte, len(pieces)), ends: slices.Clone(ends), spans: make([]uint16, len(pieces))}
	joined := bytes.Join(pieces, nil)
	for id, piece := range pieces {
		if len(piece) > maxPiece {
			return nil, fmt.Errorf("token %d has %d bytes; a grammar takes at most %d", id, len(piece), maxPiece)
		}
		v.pieces[id], joined = joined[:len(piece)], joined[len(piece):]
	}
	for _, id := range ends {
		if id < 0 || int(id) >= len(pieces) {
			return nil, fmt.Errorf("end token %d is not in the vocabulary of %d", id, len(pieces))
		}
		v.pieces[id] = nil
	}
	v.plain, v.closers = v.NewBits(), v.NewBits()
	var plain, other []int32
	for i, piece := range v.pieces {
		id := int32(i)
		span, closes := lexeme.Span(piece)
		if v.spans[id] = uint16(span); closes {
			v.closers.set(id)
		}
		if lexeme.Reopens(piece) {
			v.reopeners = append(v.reopeners, id)
		}
		if len(piece) > 0 && lexeme.IsPlain(piece) {
			v.plain.set(id)
			plain = append(plain, id)
		} else if len(piece) > 0 {
			other = append(other, id)
		}
	}
	v.plainRoot, v.otherRoot = v.addTrie(plain), v.addTrie(other)
	v.indexSpans()
	return v, nil
}

func (v *Vocabulary) indexSpans() {
	v.upTo = make([]Bits, max(v.nodes[v.plainRoot].longest, v.nodes[v.otherRoot].longest)+1)
	v.upTo[0] = v.NewBits()
	for id, span := range v.spans {
		if v.upTo[span] == nil {
			v.upTo[span] = v.NewBits()
		}
		v.upTo[span].set(int32(id))
	}
	for span := 1; span < len(v.upTo); span++ {
		if v.upTo[span] == nil {
			v.upTo[span] = v.upTo[span-1]
		}
		for i, word := range v.upTo[span-1] {
			v.upTo[span][i] |= word
		}
	}
}

func (v *Vocabulary) longest() int { return len(v.upTo) - 1 }

// NewBits returns a mask that allows nothing.
func (v *Vocabulary) NewBits() Bits { return make(Bits, (len(v.pieces)+31)/32) }

// IsEnd reports whether a token ends the text.
func (v *Vocabulary) IsEnd(id int32) bool { return slices.Contains(v.ends, id) }

// Piece returns a token's text, which is empty for a control token, an end token and an id that is out of range.
func (v *Vocabulary) Piece(id int32) []byte {
	if id < 0 || int(id) >= len(v.pieces) {
		return nil
	}
	return v.pieces[id]
}
