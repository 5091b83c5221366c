package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/lockstep/lockstep/internal/setting"
	"github.com/lockstep/lockstep/sampler"
)

// Sampling is the sampler's settings. Their entries in JSON follow from their declarations.
type Sampling sampler.Config

var declared = setting.Of[sampler.Config]()

// MarshalJSON implements [json.Marshaler]. It leaves out the settings of stages that are off, but for those that every record has.
func (c Config) MarshalJSON() ([]byte, error) {
	entries, _ := flatten(&c, func(s *setting.Setting) bool { return s.Always || s.On(&c.Sampling) })
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // the caller's encoder decides that
	err := encoder.Encode(entries)
	return text.Bytes(), err
}

// UnmarshalJSON implements [json.Unmarshaler].
func (c *Config) UnmarshalJSON(data []byte) error {
	return decode(json.NewDecoder(bytes.NewReader(data)), c)
}

// decode reads an object into a struct that embeds [Settings]. What the object lacks, or has as null, stays as it is.
func decode(decoder *json.Decoder, into any) error {
	entries, store := flatten(into, func(*setting.Setting) bool { return true })
	defer store()
	return decoder.Decode(entries)
}

// flatten copies a struct that embeds [Settings] to one that package json understands, which has an entry for each wanted setting of
// the sampler, and then the other fields. Store copies it back.
func flatten(from any, wanted func(*setting.Setting) bool) (entries any, store func()) {
	var fields []reflect.StructField
	var homes []reflect.Value
	add := func(home reflect.Value, as reflect.Type, tag string) {
		field := reflect.StructField{Name: fmt.Sprint("F", len(fields)), Type: as, Tag: reflect.StructTag(`json:"` + tag + `"`)}
		fields, homes = append(fields, field), append(homes, home)
	}
	v := reflect.ValueOf(from).Elem()
	sampling := v.FieldByName("Sampling").Addr().Interface()
	for _, s := range declared {
		if wanted(s) {
			s.Unshare(sampling)
			add(s.In(sampling), entryType(s.Field.Type), s.Name)
		}
	}
	for _, field := range reflect.VisibleFields(v.Type()) {
		if tag, ok := field.Tag.Lookup("json"); ok {
			add(v.FieldByIndex(field.Index), field.Type, tag)
		}
	}

	flat := reflect.New(reflect.StructOf(fields)).Elem()
	for i, home := range homes {
		flat.Field(i).Set(home)
	}
	return flat.Addr().Interface(), func() {
		for i, home := range homes {
			if now := flat.Field(i); !slices.Contains([]reflect.Kind{reflect.Map, reflect.Slice, reflect.Pointer}, now.Kind()) || !now.IsNil() {
				home.Set(now)
			}
		}
	}
}

// entryType gives the biases a type that can spell a ban.
func entryType(t reflect.Type) reflect.Type {
	if biases := reflect.TypeFor[Biases](); t.AssignableTo(biases) {
		return biases
	}
	return t
}
