package base

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Supported is the fields of a struct of settings that a back end honours. Any other must be zero, so a back end refuses a
// field that is added later until it names it.
type Supported[Settings any] struct {
	backend string
	lacks   []reflect.StructField
}

// Supports returns what a back end supports. Spaces separate the names of the fields.
func Supports[Settings any](backend, names string) Supported[Settings] {
	r, known := Supported[Settings]{backend: backend}, strings.Fields(names)
	for field := range reflect.TypeFor[Settings]().Fields() {
		if !slices.Contains(known, field.Name) {
			r.lacks = append(r.lacks, field)
		}
	}
	return r
}

// Check refuses settings that use a field which the back end lacks.
func (r Supported[Settings]) Check(s *Settings) error {
	for _, field := range r.lacks {
		if !reflect.ValueOf(s).Elem().FieldByIndex(field.Index).IsZero() {
			return fmt.Errorf("the sampler of the %s back end lacks the stage %s; the device ref has every stage", r.backend, field.Name)
		}
	}
	return nil
}
