package jinja

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

var filters map[string]*function

var htmlEscapes = map[rune]string{'&': "&amp;", '<': "&lt;", '>': "&gt;", '"': "&#34;", '\'': "&#39;"}

func init() {
	filters = table(map[string]body{
		"default d: value default_value boolean": func(_ *run, a []any) any {
			switch {
			case !is[undefined](a[0]) && (truth(a[0]) || !truth(a[2])):
				return a[0]
			case a[1] == missing:
				return ""
			}
			return a[1]
		},
		"tojson: value ensure_ascii indent separators sort_keys": toJSON,
		"from_json fromjson: s":                                  fromJSON,

		// Text
		"string safe: value": func(r *run, a []any) any { return r.text(a[0]) },
		"trim: value chars":  func(r *run, a []any) any { return r.strip(r.text(a[0]), a[1], strings.TrimFunc) },
		"upper: s":           func(r *run, a []any) any { return r.upper(r.text(a[0])) },
		"lower: s":           func(r *run, a []any) any { return r.lower(r.text(a[0])) },
		"capitalize: s":      func(r *run, a []any) any { return r.capitalize(r.text(a[0])) },
		"format: value *":    func(r *run, a []any) any { return r.printf(r.text(a[0]), a[1]) },
		"title: s": func(r *run, a []any) any {
			return r.recase(r.text(a[0]), func(c rune) bool { return c == 0 || isSpace(c) || strings.ContainsRune("-({[<", c) })
		},
		"replace: s old new count": func(r *run, a []any) any {
			return r.replace(r.text(a[0]), r.text(a[1]), r.text(a[2]), a[3])
		},
		"indent: s width first blank": func(r *run, a []any) any {
			return r.indent(r.text(a[0]), r.indentation(given(a[1], 4)), truth(a[2]), truth(a[3]))
		},
		"escape e: s": func(r *run, a []any) any {
			return r.capture(func() { r.escaped(r.text(a[0]), func(c rune) string { return htmlEscapes[c] }) })
		},
		"wordcount: s": wordCount,

		// Numbers
		"int: value default base": toInt,
		"float: value default":    toFloat,
		"round: value precision":  round,
		"abs: x": func(r *run, a []any) any {
			return arithmetic(a[0], "*", 1-2*integer(r.compare(a[0], 0) < 0))
		},

		// Collections
		"length count: value": func(r *run, a []any) any { return r.length(a[0]) },
		"list: value":         func(r *run, a []any) any { return NewList(r.items(a[0])...) },
		"items: value":        func(r *run, a []any) any { return r.pairs(a[0]) },
		"first: seq":          func(r *run, a []any) any { return r.item(r.sequence(a[0]), 0) },
		"last: seq":           func(r *run, a []any) any { return r.item(r.sequence(a[0]), -1) },
		"reverse: value":      func(r *run, a []any) any { return r.slice(r.sequence(a[0]), nil, nil, -1) },
		"join: value d attribute": func(r *run, a []any) any {
			return r.join(r.collect(a[0], r.key(a[2], true)), r.text(a[1]))
		},
		"sum: iterable attribute start": func(r *run, a []any) any {
			total := given(a[2], 0)
			for _, item := range r.collect(a[0], r.key(a[1], true)).items {
				total = r.operate(total, "+", item)
			}
			return total
		},
		"sort: value reverse case_sensitive attribute": func(r *run, a []any) any {
			return r.sort(a[0], truth(a[1]), r.key(a[3], a[2]))
		},
		"dictsort: value case_sensitive by reverse": func(r *run, a []any) any {
			return r.sort(r.pairs(a[0]), truth(a[3]), r.key(integer(a[2] == "value"), a[1]))
		},
		"min: value case_sensitive attribute": func(r *run, a []any) any { return r.item(r.sort(a[0], false, r.key(a[2], a[1])), 0) },
		"max: value case_sensitive attribute": func(r *run, a []any) any { return r.item(r.sort(a[0], true, r.key(a[2], a[1])), 0) },

		"unique: value case_sensitive attribute": unique,
		"batch: value linecount":                 batch,
		"map: value * **":                        mapItems,
		"select: value *":                        func(r *run, a []any) any { return r.selectItems(a[0], nil, a[1], true) },
		"reject: value *":                        func(r *run, a []any) any { return r.selectItems(a[0], nil, a[1], false) },
		"selectattr: value attribute *":          func(r *run, a []any) any { return r.selectItems(a[0], a[1], a[2], true) },
		"rejectattr: value attribute *":          func(r *run, a []any) any { return r.selectItems(a[0], a[1], a[2], false) },
	})
}

func wordCount(r *run, a []any) any {
	s, n := r.text(a[0]), 0
	r.step(len(s) / 2)
	for range strings.FieldsFuncSeq(s, func(c rune) bool { return c != '_' && !unicode.In(c, unicode.L, unicode.N) }) {
		n++
	}
	return n
}

// numeral returns a string that may be a number, and pays for parsing it. An error holds a copy.
func (r *run) numeral(v any) (string, bool) {
	s, ok := v.(string)
	r.step(8 + len(s))
	return strings.TrimSpace(s), ok
}

func toFloat(r *run, a []any) any {
	if f, ok := number(a[0]); ok {
		return f
	}
	if s, ok := r.numeral(a[0]); ok {
		if f, err := strconv.ParseFloat(s, 64); err == nil {
			return f
		}
	}
	return given(a[1], 0.0)
}

func toInt(r *run, a []any) any {
	if s, ok := r.numeral(a[0]); ok {
		if n, err := strconv.ParseInt(s, integer(given(a[2], 10)), 0); err == nil {
			return int(n)
		}
	}
	if is[int](a[0]) {
		return a[0]
	}
	if f := toFloat(r, []any{a[0], math.NaN()}).(float64); !math.IsNaN(f) && !math.IsInf(f, 0) {
		return truncate(f)
	}
	return given(a[1], 0)
}

// round goes by way of decimal digits, as Python's does.
func round(r *run, a []any) any {
	f, digits := a[0], integer(given(a[1], 0))
	switch {
	case digits < 0 || digits > 20:
		panic(fail("round keeps from 0 to 20 digits"))
	case !is[float64](f):
		return integer(f)
	}
	r.step(200)
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(f.(float64), 'f', digits, 64), 64)
	return rounded
}

// sequence returns a string as it is, and any other collection as a list.
func (r *run) sequence(v any) any {
	if is[string](v) {
		return v
	}
	return NewList(r.items(v)...)
}

// key returns a function that follows a path such as "function.name" from an item, if there is a path.
func (r *run) key(path, caseSensitive any) func(item any) any {
	var parts []any
	if is[string](path) {
		parts = r.collect(r.split(r.str(path), ".", nil), func(part any) any { return toInt(r, []any{part, part, 10}) }).items
	} else if !absent(path) {
		parts = []any{path}
	}
	return func(item any) any {
		r.step(len(parts))
		for _, part := range parts {
			item = r.item(item, part)
		}
		if s, ok := item.(string); ok && !truth(caseSensitive) {
			return r.lower(s)
		}
		return item
	}
}

func (r *run) sort(v any, reverse bool, key func(item any) any) *List {
	keyed := r.collect(v, func(item any) any { return r.tuple(key(item), item) })
	slices.SortStableFunc(keyed.items, func(a, b any) int {
		if r.step(2); reverse {
			a, b = b, a
		}
		return r.compare(a.(*List).items[0], b.(*List).items[0])
	})
	return r.collect(keyed, func(pair any) any { return r.item(pair, 1) })
}

func unique(r *run, a []any) any {
	kept, seen, key := new(List), r.newDict(), r.key(a[2], a[1])
	for _, item := range r.each(a[0]) {
		before := len(seen.keys)
		if r.put(seen, key(item), nil); len(seen.keys) > before {
			r.push(kept, item)
		}
	}
	return kept
}

func batch(r *run, a []any) any {
	batches := new(List)
	for items := range slices.Chunk(r.items(a[0]), max(integer(a[1]), 1)) {
		r.push(batches, NewList(items...))
	}
	return batches
}

// partial returns a function that applies the filter or test that arguments name first, with the rest of them.
func (r *run) partial(kind string, functions map[string]*function, arguments []any, named *Dict) func(item any) any {
	f, values := find(kind, functions, r.str(arguments[0])), slices.Clone(arguments)
	var names []string
	for _, name := range named.keys {
		names, values = append(names, name.(string)), append(values, named.values[name])
	}
	return func(item any) any {
		values[0] = item
		return r.call(f, values, names)
	}
}

func mapItems(r *run, a []any) any {
	arguments, named := r.items(a[1]), a[2].(*Dict)
	if len(arguments) > 0 {
		return r.collect(a[0], r.partial("filter", filters, arguments, named))
	}
	key := r.key(r.str(r.item(named, "attribute")), true)
	return r.collect(a[0], func(item any) any {
		if item = key(item); is[undefined](item) && named.values["default"] != nil {
			return named.values["default"]
		}
		return item
	})
}

func (r *run) selectItems(v, path, arguments any, wanted bool) *List {
	kept, key, test := new(List), r.key(path, true), func(item any) any { return item }
	if truth(arguments) {
		test = r.partial("test", tests, r.items(arguments), new(Dict))
	}
	for _, item := range r.each(v) {
		if truth(test(key(item))) == wanted {
			r.push(kept, item)
		}
	}
	return kept
}
