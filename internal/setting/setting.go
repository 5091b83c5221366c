// Package setting reads the declarations of the sampler's settings, which are the struct tags of sampler.Config. The flags, the
// server's fields, the entries of a record, the range checks, the defaults and the lab's sliders all follow from them.
//
//	name     the JSON field and the record's entry, and then any other names that the server takes; "-" if the field is no setting
//	flag     the flag, if it is not the name with dashes, and then its letter if it has one
//	help     the flag's line, in which <N> names the value
//	default  the value, in JSON; zero if there is no tag
//	range    the lowest and the highest number; "inf" is no bound. Each float64 and int needs it
//	must     the range in words, where "from low to high" would not say enough
//	off      a value besides zero that turns the stage off. Zero then does so too, even if it is out of range
//	with     the name of the setting that turns on this one's stage. Until it does, this one may be zero
//	record   "always"; without it a record has the setting only while its stage is on, so a new one changes no old record
//	slider   the highest value and the step of a slider in the lab, which starts at 0
package setting

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A Setting is one tagged field. Its methods take a pointer to the struct.
type Setting struct {
	Field       reflect.StructField
	Name        string
	Aliases     []string
	Flag, Short string
	Help        string // as pflag takes it
	Always      bool   // it is in every record

	Range  []float64 // low and high, if it is a number
	Slider []float64 // high and step, if it has one
	Off    []float64 // the value besides zero that turns it off, if there is one
	With   *Setting
}

// Of returns the settings of a struct, in its order. A field with no declaration, or a wrong one, is a bug, and panics.
func Of[Config any]() (all []*Setting) {
	for field := range reflect.TypeFor[Config]().Fields() {
		if field.Tag.Get("name") == "-" {
			continue
		}
		s, err := parse(field, all)
		if err != nil {
			panic(fmt.Sprintf("the tags of %s.%s are wrong: %v; see package internal/setting", reflect.TypeFor[Config](), field.Name, err))
		}
		all = append(all, s)
	}
	return all
}

func parse(field reflect.StructField, earlier []*Setting) (s *Setting, err error) {
	tag := field.Tag.Get
	numbers := func(key string, n int) (values []float64) {
		list := "[" + strings.ReplaceAll(tag(key), "inf", "1e308") + "]"
		if json.Unmarshal([]byte(list), &values) != nil || len(values) != n && len(values) != 0 {
			err = fmt.Errorf("%s needs %d numbers", key, n)
		}
		return values
	}
	names := strings.Split(tag("name"), ",")
	s = &Setting{
		Field: field, Name: names[0], Aliases: names[1:], Always: tag("record") == "always",
		Help:  strings.NewReplacer("<", "`", ">", "`").Replace(tag("help")),
		Range: numbers("range", 2), Slider: numbers("slider", 2), Off: numbers("off", 1),
	}
	s.Flag, s.Short, _ = strings.Cut(tag("flag"), ",")
	s.Flag = cmp.Or(s.Flag, s.Spelt())
	if i := slices.IndexFunc(earlier, func(other *Setting) bool { return other.Name == tag("with") }); i >= 0 {
		s.With = earlier[i]
	}
	kind := field.Type.Kind()
	switch {
	case s.Name == "" || s.Help == "":
		return nil, errors.New("it needs a name and a help")
	case slices.ContainsFunc(earlier, func(other *Setting) bool { return other.Name == s.Name }):
		return nil, errors.New("another setting has its name")
	case (kind == reflect.Float64 || kind == reflect.Int) != (len(s.Range) > 0):
		return nil, cmp.Or(err, errors.New("a float64 or an int needs a range, and nothing else has one"))
	case tag("with") != "" && s.With == nil:
		return nil, errors.New("with must name an earlier setting")
	}
	return s, cmp.Or(err, s.readDefault(reflect.New(field.Type).Interface()))
}

// Spelt is the name as messages have it, such as "top-p".
func (s *Setting) Spelt() string { return strings.ReplaceAll(s.Name, "_", "-") }

// In returns the setting's field of a config.
func (s *Setting) In(config any) reflect.Value {
	return reflect.ValueOf(config).Elem().FieldByIndex(s.Field.Index)
}

// Pointer returns the address of that field.
func (s *Setting) Pointer(config any) any { return s.In(config).Addr().Interface() }

// Unshare gives a config its own copy of a list, since package json decodes into the old one's memory.
func (s *Setting) Unshare(config any) {
	if list, ok := s.Pointer(config).(*[]string); ok {
		*list = slices.Clone(*list)
	}
}

// SetDefault gives a config that is zero the setting's default.
func (s *Setting) SetDefault(config any) { _ = s.readDefault(s.Pointer(config)) } // Of has tried it

func (s *Setting) readDefault(to any) error {
	return json.Unmarshal([]byte(cmp.Or(s.Field.Tag.Get("default"), "null")), to)
}

// On reports whether the setting's stage is on.
func (s *Setting) On(config any) bool {
	if s.With != nil {
		return s.With.On(config)
	}
	if s.Field.Type.Kind() == reflect.Map {
		return s.In(config).Len() > 0
	}
	return !s.In(config).IsZero() && (len(s.Off) == 0 || s.number(config) != s.Off[0])
}

func (s *Setting) number(config any) float64 {
	return s.In(config).Convert(reflect.TypeFor[float64]()).Float()
}

// Check refuses a number that is out of range, and gives the range.
func (s *Setting) Check(config any) error {
	if len(s.Range) == 0 {
		return nil
	}
	value, low, high := s.number(config), s.Range[0], s.Range[1]
	idle := value == 0 && (len(s.Off) > 0 || s.With != nil && !s.On(config))
	if idle || low <= value && value <= high {
		return nil
	}
	must := cmp.Or(s.Field.Tag.Get("must"), fmt.Sprintf("from %g to %g", low, high))
	return fmt.Errorf("%s is %v; it must be %s", s.Spelt(), s.In(config), must)
}

// ForStage returns the setting that turns on a stage such as "top-p" or "xtc": the first whose name starts so. It may be nil.
func ForStage(all []*Setting, stage string) *Setting {
	for _, s := range all {
		if strings.HasPrefix(s.Spelt()+"-", stage+"-") {
			return s
		}
	}
	return nil
}
