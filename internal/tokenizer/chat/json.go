package chat

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

const maxJSONDepth = 100 // a list can be made to hold itself

// toJSON is Hugging Face's tojson filter, which is Python's json.dumps: keys keep their order, a space follows each
// separator, and neither HTML nor non-ASCII text is escaped. Models were trained on exactly that text.
func toJSON(args []jinja.Value, named keywords) (jinja.Value, error) {
	w := jsonWriter{comma: ", ", colon: ": "}
	for i, name := range []string{"ensure_ascii", "indent", "separators", "sort_keys"} {
		value, ok := named[name]
		if i+1 < len(args) {
			value, ok = args[i+1], true
		}
		if ok && !value.IsNone() {
			w.set(name, value)
		}
	}
	err := w.value(args[0], 0)
	return jinja.NewString(w.String()), err
}

type jsonWriter struct {
	strings.Builder
	comma, colon    string
	newline, indent string
	ascii, sorted   bool
}

func (w *jsonWriter) set(option string, value jinja.Value) {
	switch option {
	case "ensure_ascii":
		w.ascii = value.IsTruthy()
	case "sort_keys":
		w.sorted = value.IsTruthy()
	case "separators":
		w.comma, w.colon = value.AsList().Get(0).AsString(), value.AsList().Get(1).AsString()
	case "indent":
		w.comma, w.newline = ",", "\n"
		if value.IsString() {
			w.indent = value.AsString()
		} else {
			w.indent = strings.Repeat(" ", int(max(0, min(value.AsInt(), maxRange))))
		}
	}
}

func (w *jsonWriter) value(v jinja.Value, depth int) error {
	switch {
	case depth > maxJSONDepth:
		return errors.New("tojson was given a value that nests too deeply")
	case v.IsNone():
		w.WriteString("null")
	case v.IsBool():
		w.WriteString(strconv.FormatBool(v.AsBool()))
	case v.IsInt():
		w.WriteString(strconv.FormatInt(v.AsInt(), 10))
	case v.IsFloat():
		w.WriteString(pythonFloat(v.AsFloat()))
	case v.IsString():
		w.quote(v.AsString())
	case v.IsList():
		items := v.AsList().Items
		return w.sequence("[", "]", len(items), depth, func(i int) error { return w.value(items[i], depth+1) })
	case v.IsDict():
		keys := v.AsDict().Keys
		if w.sorted {
			keys = slices.Sorted(slices.Values(keys))
		}
		return w.sequence("{", "}", len(keys), depth, func(i int) error {
			w.quote(keys[i])
			w.WriteString(w.colon)
			return w.value(v.AsDict().Data[keys[i]], depth+1)
		})
	default:
		return errors.New("tojson was given an undefined value or a function")
	}
	return nil
}

func (w *jsonWriter) sequence(opening, closing string, n, depth int, item func(i int) error) error {
	w.WriteString(opening)
	for i := range n {
		if i > 0 {
			w.WriteString(w.comma)
		}
		w.WriteString(w.newline + strings.Repeat(w.indent, depth+1))
		if err := item(i); err != nil {
			return err
		}
	}
	if n > 0 {
		w.WriteString(w.newline + strings.Repeat(w.indent, depth))
	}
	w.WriteString(closing)
	return nil
}

func (w *jsonWriter) quote(s string) {
	w.WriteByte('"')
	for _, r := range s {
		switch i := strings.IndexRune("\"\\\b\f\n\r\t", r); {
		case i >= 0:
			w.Write([]byte{'\\', `"\bfnrt`[i]})
		case r < ' ' || w.ascii && r > '~':
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(w, `\u%04x`, unit)
			}
		default:
			w.WriteRune(r)
		}
	}
	w.WriteByte('"')
}

func pythonFloat(f float64) string {
	if size := math.Abs(f); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	if f == math.Trunc(f) {
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}
