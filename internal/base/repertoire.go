package base

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A Repertoire is the fields of a struct of settings that a back end honours. Any other must be zero, so a back end refuses a
// field that is added later until it names it.
type Repertoire[Settings any] struct {
	backend string
	lacks   []reflect.StructField
}

// Honours returns the repertoire of a back end. Spaces separate the names of the fields.
func Honours[Settings any](backend, names string) Repertoire[Settings] {
	r, known := Repertoire[Settings]{backend: backend}, strings.Fields(names)
	for field := range reflect.TypeFor[Settings]().Fields() {
		if !slices.Contains(known, field.Name) {
			r.lacks = append(r.lacks, field)
		}
	}
	return r
}

// Check refuses settings that use a field which the back end lacks.
func (r Repertoire[Settings]) Check(s *Settings) error {
	for _, field := range r.lacks {
		if !reflect.ValueOf(s).Elem().FieldByIndex(field.Index).IsZero() {
			return fmt.Errorf("the sampler of the %s back end lacks the stage %s; the device ref has every stage", r.backend, field.Name)
		}
	}
	return nil
}
