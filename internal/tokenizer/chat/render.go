package chat

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

// A template comes from a downloaded file, and Go cannot recover from running out of stack or memory.
const (
	maxSource = 128 << 10 // bytes, which bounds how deep the parser recurses
	maxFrames = 4000      // of the Go stack, for macros that call themselves
	maxRange  = 100_000   // as in Hugging Face's sandbox
)

var (
	toJSONFilter = regexp.MustCompile(`(\|\s*)tojson\b`)
	macroTag     = regexp.MustCompile(`(?s)(\{%[-+]?\s*macro\s.*?)([-+]?%\})`)
)

// compile edits the source where the library offers no hook: its own filters cannot be replaced, only avoided, and it
// does not limit recursion. Line ends are treated as Python's Jinja treats them.
func compile(source string) (compiled *jinja.Template, err error) {
	defer catch(&err)
	if len(source) > maxSource {
		return nil, fmt.Errorf("it has %d bytes, over the limit of %d", len(source), maxSource)
	}
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	source = toJSONFilter.ReplaceAllString(source, "${1}python_tojson")
	source = macroTag.ReplaceAllString(source, "${1}%}{% if check_depth() %}{% endif ${2}")
	return jinja.Compile(source)
}

// catch turns a panic into an error. The library panics on some ill-typed expressions.
func catch(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("%v", r)
	}
}

func (t *Template) render(messages []Message, options Options, now time.Time, edit editor) (text string, err error) {
	list, tools, err := values(messages, options.Tools, edit)
	if err != nil {
		return "", err
	}
	defer func() {
		if err != nil {
			err = failed(err)
		}
	}()
	defer catch(&err)

	variables := map[string]jinja.Value{
		"messages":              list,
		"add_generation_prompt": jinja.NewBool(!options.closed),
		"tools":                 tools,
		"documents":             jinja.None(),
		"python_tojson":         jinja.NewCallable("tojson", toJSON),
		"check_depth":           jinja.NewCallable("check_depth", checkDepth),
		"range":                 jinja.NewCallable("range", boundedRange),
		"strftime_now": jinja.NewCallable("strftime_now", func(args []jinja.Value, _ keywords) (jinja.Value, error) {
			if len(args) != 1 || !args[0].IsString() {
				return jinja.None(), errors.New("strftime_now takes one string")
			}
			text, err := strftime(now, args[0].AsString())
			return jinja.NewString(text), err
		}),
	}
	for variable, name := range t.names {
		if name != "" {
			variables[variable] = jinja.NewString(name)
		}
	}
	if options.Think != nil {
		variables["enable_thinking"] = jinja.NewBool(*options.Think)
		variables["thinking"] = jinja.NewBool(*options.Think)
	}
	return t.compiled.RenderValues(variables)
}

type keywords = map[string]jinja.Value

func checkDepth([]jinja.Value, keywords) (jinja.Value, error) {
	if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return jinja.None(), errors.New("its macros nest too deeply")
	}
	return jinja.None(), nil
}

func boundedRange(args []jinja.Value, _ keywords) (jinja.Value, error) {
	bounds := [3]int64{0, 0, 1} // start, stop, step
	if len(args) == 1 {
		args = []jinja.Value{jinja.NewInt(0), args[0]}
	}
	for i, arg := range args {
		if i >= len(bounds) || !arg.IsInt() {
			return jinja.None(), errors.New("range takes up to three integers")
		}
		bounds[i] = arg.AsInt()
	}
	var items []jinja.Value
	for i, stop, step := bounds[0], bounds[1], bounds[2]; step >= 0 && i < stop || step < 0 && i > stop; i += step {
		if len(items) == maxRange {
			return jinja.None(), fmt.Errorf("a range has over %d items", maxRange)
		}
		items = append(items, jinja.NewInt(i))
	}
	return jinja.NewList(items), nil
}

// layouts maps the directives of Python's strftime to Go's.
var layouts = map[string]string{
	"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan", "%d": "02", "%-d": "2", "%e": "_2",
	"%j": "002", "%A": "Monday", "%a": "Mon", "%H": "15", "%I": "03", "%-I": "3", "%M": "04", "%S": "05", "%p": "PM",
	"%F": time.DateOnly, "%T": time.TimeOnly, "%%": "%",
}

var directive = regexp.MustCompile(`%-?.`)

// strftime formats each directive alone, because Go would read digits and words of the text around it as a layout.
func strftime(now time.Time, format string) (text string, err error) {
	text = directive.ReplaceAllStringFunc(format, func(d string) string {
		layout, ok := layouts[d]
		if !ok {
			err = fmt.Errorf("strftime_now does not know %s", d)
		}
		return now.Format(layout)
	})
	return text, err
}
