package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// fields says where each field of a JSON object goes. Any other field is [unsupported], and null is the same as none.
type fields map[string]any

// An alias is another name for a field.
type alias string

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
	var left unsupported
	first := map[string]string{} // the name under which each field came
	for _, name := range slices.Sorted(maps.Keys(given)) {
		field := name
		if other, isAlias := f[name].(alias); isAlias {
			field = string(other)
		}
		if string(given[name]) == "null" {
			continue
		} else if f[field] == nil {
			left = left.add(name, "")
			continue
		} else if earlier, twice := first[field]; twice && !sameJSON(given[earlier], given[name]) {
			return refusef(field, "%s and %s differ; give one", name, earlier)
		} else if twice {
			continue
		}
		first[field] = name
		err := json.Unmarshal(given[name], f[field])
		if inner, ok := errors.AsType[unsupported](err); ok {
			for _, u := range inner {
				left = left.add(strings.TrimSuffix(name+"."+u.name, "."), u.why)
			}
		} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return refusef(name, "%s cannot be a JSON %.60s", strings.TrimSuffix(name+"."+wrong.Field, "."), wrong.Value)
		} else if err != nil {
			return refusef(name, "%s: %v", name, err)
		}
	}
	return left.orNil()
}

// unsupported is the fields that cannot be honoured. All the others have been read, so a lenient server can go on.
type unsupported []struct{ name, why string }

func (u unsupported) add(name, why string) unsupported {
	if len(u) == maxUnsupported {
		return u
	}
	return append(u, unsupported{{name, why}}...)
}

func (u unsupported) orNil() error {
	if u == nil {
		return nil
	}
	return u
}

func (u unsupported) Error() string {
	var names []string
	for _, field := range u {
		names = append(names, strings.TrimSuffix(fmt.Sprintf("%.60q (%s)", field.name, field.why), " ()"))
	}
	if len(u) == 1 {
		return names[0] + " is not supported"
	}
	return strings.Join(names, ", ") + " are not supported"
}

func sameJSON(a, b []byte) bool {
	const longest = 256 // of a value that is worth reading twice
	var first, second any
	return bytes.Equal(a, b) ||
		max(len(a), len(b)) <= longest && json.Unmarshal(a, &first) == nil && json.Unmarshal(b, &second) == nil && reflect.DeepEqual(first, second)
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
		if !slices.ContainsFunc(values, func(value string) bool { return sameJSON(data, []byte(value)) }) {
			return unsupported{{why: "only " + strings.Join(values, " or ")}}
		}
		return nil
	}))
}

func noMirostat(data []byte) error {
	if !sameJSON(data, []byte("0")) {
		return unsupported{{why: "only 0: there is no Mirostat"}}
	}
	return nil
}

// label is a field that asks nothing of the answer.
func label() *json.RawMessage { return new(json.RawMessage) }

// idle are the fields of other servers that change nothing: not at all, or not with the value that turns their feature off.
func idle() fields {
	f := fields{
		"mirostat": new(decoder(noMirostat)), "mirostat_mode": alias("mirostat"), "tfs_z": only("1"), "top_a": only("0"), "dynatemp_range": only("0"),
		"min_keep": only("0", "1"), "min_tokens": only("0"), "length_penalty": only("1"), "use_beam_search": only("false"),
		"n_probs": only("0"), "stop_token_ids": only("[]"), "lora": only("[]"), "skip_special_tokens": only("true"),
		"include_stop_str_in_output": only("false"), "timings_per_token": only("false"), "return_progress": only("false"),
	}
	for name := range strings.FieldsSeq(`user metadata safety_identifier request_id store service_tier prediction keep_alive
		cache_prompt cache_control id_slot n_keep prompt_cache_key prompt_cache_retention prompt_cache_options priority
		mirostat_tau mirostat_eta dynatemp_exponent`) {
		f[name] = label()
	}
	return f
}
