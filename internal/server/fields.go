package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// fields says where each field of a JSON object goes. Any other field is refused, and null is the same as none.
type fields map[string]any

func (f fields) with(more fields) fields {
	maps.Copy(f, more)
	return f
}

func (f fields) UnmarshalJSON(data []byte) error {
	var given map[string]json.RawMessage
	if err := json.Unmarshal(data, &given); errors.As(err, new(*json.SyntaxError)) {
		return err
	} else if given == nil {
		return refusef("", "a JSON object is needed")
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if string(given[name]) == "null" {
			continue
		} else if f[name] == nil {
			return refusef(name, "%.60q is not supported", name)
		}
		err := json.Unmarshal(given[name], f[name])
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return refusef(name, "%s cannot be a JSON %.60s", strings.TrimSuffix(name+"."+wrong.Field, "."), wrong.Value)
		} else if err != nil {
			return refusef(name, "%s: %v", name, err)
		}
	}
	return nil
}

// A decoder is a field with a reading of its own.
type decoder func(data []byte) error

func (d decoder) UnmarshalJSON(data []byte) error { return d(data) }

// each reads a list an item at a time, so that one that is wrong or too long is refused before it takes much memory.
func each[T any](data []byte, most int, items string, use func(T) error) error {
	if !bytes.HasPrefix(data, []byte("[")) {
		return fmt.Errorf("%s must come in a list", items)
	}
	list := json.NewDecoder(bytes.NewReader(data))
	_, err := list.Token()
	for n := 0; err == nil && list.More(); n++ {
		var item T
		if n == most {
			err = fmt.Errorf("there are over %d %s, which is the limit", most, items)
		} else if err = list.Decode(&item); err == nil {
			err = use(item)
		}
	}
	return err
}

// asList lets a single value stand for a list of one.
func asList(data []byte) []byte {
	if bytes.HasPrefix(data, []byte("[")) {
		return data
	}
	return fmt.Appendf(nil, "[%s]", data)
}

// only is a field of which some values can be honoured, since they ask for what happens anyway.
func only(values ...string) *decoder {
	return new(decoder(func(data []byte) error {
		var compact bytes.Buffer
		if json.Compact(&compact, data) != nil || !slices.Contains(values, compact.String()) {
			return fmt.Errorf("only %s is supported", strings.Join(values, " or "))
		}
		return nil
	}))
}

// label is a field that is only for the client's own records, and asks nothing of the answer.
func label() *json.RawMessage { return new(json.RawMessage) }
