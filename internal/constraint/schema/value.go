package schema

import (
	"bytes"
	"encoding/json"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/constraint/automaton"
	"github.com/lockstep/lockstep/internal/constraint/refusal"
)

// A kind is a kind of JSON value, or a set of them.
type kind uint8

const (
	kindNull kind = 1 << iota
	kindTrue
	kindFalse
	kindNumber
	kindString
	kindArray
	kindObject

	kindBoolean = kindTrue | kindFalse
	anyKind     = kindObject<<1 - 1
)

const (
	maxNesting = 500 // of the document's arrays and objects
	maxDigits  = 400 // of a number, and the size of its exponent
)

// A value is a part of the schema's document. Unlike those of encoding/json, it keeps its order, digits and place.
type value struct {
	kind   kind
	text   string            // of a string or number
	parsed *big.Rat          // of a number, once it is needed
	items  []*value          // of an array or object
	byName map[string]*value // of an object
	parent *value
	name   string // or index, in the parent
	scope  *scope // if it is not the parent's
}

// escapes finds each escape of a JSON text, taking a surrogate pair as one. The group is a surrogate on its own.
var escapes = regexp.MustCompile(`(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)`)

func parseJSON(source []byte) *value {
	if err := json.Unmarshal(source, new(json.RawMessage)); err != nil {
		refusal.Raise("it is not JSON: %w", err)
	} else if !utf8.Valid(source) {
		refusal.Raise("it is not valid UTF-8")
	}
	for _, match := range escapes.FindAllSubmatch(source, -1) {
		if match[1] != nil {
			refusal.Raise("%s is half of a surrogate pair", match[0])
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(source))
	decoder.UseNumber()
	return decode(decoder, &value{}, 0)
}

// decode fills v from a text that is known to be JSON.
func decode(decoder *json.Decoder, v *value, depth int) *value {
	if depth > maxNesting {
		refusal.Raise("it nests more than %d deep", maxNesting)
	}
	token, _ := decoder.Token()
	switch token := token.(type) {
	case nil:
		v.kind = kindNull
	case bool:
		if v.kind = kindFalse; token {
			v.kind = kindTrue
		}
	case json.Number:
		v.kind, v.text = kindNumber, string(token)
	case string:
		v.kind, v.text = kindString, token
	case json.Delim:
		if v.kind = kindArray; token == '{' {
			v.kind, v.byName = kindObject, map[string]*value{}
		}
		for decoder.More() {
			v.decodeItem(decoder, depth)
		}
		_, _ = decoder.Token()
	}
	return v
}

func (v *value) decodeItem(decoder *json.Decoder, depth int) {
	item := &value{parent: v}
	if v.kind == kindArray {
		item.name = strconv.Itoa(len(v.items))
	} else {
		key, _ := decoder.Token()
		item.name = key.(string)
		if earlier := v.byName[item.name]; earlier != nil { // the last wins, as in most readers
			*earlier = *item
			decode(decoder, earlier, depth+1)
			return
		}
		v.byName[item.name] = item
	}
	v.items = append(v.items, decode(decoder, item, depth+1))
}

// get returns an object's member, or nil.
func (v *value) get(name string) *value {
	if v == nil {
		return nil
	}
	return v.byName[name]
}

func (v *value) is(kinds kind) bool { return v != nil && v.kind&kinds != 0 }

// pointer returns the value's JSON pointer.
func (v *value) pointer() string {
	if v.parent == nil {
		return ""
	}
	return v.parent.pointer() + "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(v.name)
}

// expect refuses a value of another kind.
func (v *value) expect(kinds kind, what string) *value {
	if !v.is(kinds) {
		refusal.Raise("expected %s", what)
	}
	return v
}

// number returns a number that the caller must not change.
func (v *value) number() *big.Rat {
	if v.parsed != nil {
		return v.parsed
	}
	mantissa, exponent, _ := strings.Cut(strings.ToLower(v.expect(kindNumber, "a number").text), "e")
	if power, _ := strconv.Atoi(exponent); len(mantissa) > maxDigits || power > maxDigits || power < -maxDigits {
		refusal.Raise("a number has more than %d digits", maxDigits)
	}
	v.parsed, _ = new(big.Rat).SetString(v.text)
	return v.parsed
}

// count reads a length or a number of items. One that no text could reach counts as unbounded.
func (v *value) count() int {
	n := v.number()
	if !n.IsInt() || n.Sign() < 0 {
		refusal.Raise("expected a whole number, 0 or more")
	} else if n.Cmp(big.NewRat(automaton.Unbounded, 1)) > 0 {
		return automaton.Unbounded
	}
	return int(n.Num().Int64())
}
