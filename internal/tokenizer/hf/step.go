package hf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A step is a normalizer, a pre-tokenizer or a post-processor of tokenizer.json, or a sequence of them.
type step struct {
	Type string

	Normalizers, Pretokenizers, Processors []*step // Sequence

	Pattern          struct{ Regex, String string } // Split, Replace
	Behavior         string                         // Split
	Invert           bool                           // Split
	Content          string                         // Replace
	Prepend          string                         // Prepend
	IndividualDigits bool                           `json:"individual_digits"` // Digits
	UseRegex         *bool                          `json:"use_regex"`         // ByteLevel
	AddPrefixSpace   *bool                          `json:"add_prefix_space"`  // ByteLevel, Metaspace
	PrependScheme    string                         `json:"prepend_scheme"`    // Metaspace
	Replacement      string                         // Metaspace
	Split            *bool                          // Metaspace

	// TemplateProcessing
	Single        []struct{ SpecialToken *struct{ ID string } }
	SpecialTokens map[string]struct{ IDs []uint32 } `json:"special_tokens"`
}

func orTrue(b *bool) bool { return b == nil || *b }

// flatten returns the steps in order, with sequences opened.
func (s *step) flatten() (steps []*step) {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []*step{s}
	}
	for _, child := range slices.Concat(s.Normalizers, s.Pretokenizers, s.Processors) {
		steps = append(steps, child.flatten()...)
	}
	return steps
}

// describe writes the steps on one line with the settings that change their result, to be recognised or reported.
func (s *step) describe() string {
	var parts []string
	for _, s := range s.flatten() {
		var settings []string
		note := func(applies bool, setting string) {
			if applies {
				settings = append(settings, setting)
			}
		}
		note(s.Behavior != "", s.Behavior)
		note(s.Invert, "inverted")
		for _, text := range []string{s.Pattern.Regex, s.Pattern.String, s.Content, s.Prepend, s.Replacement} {
			note(text != "", text)
		}
		note(s.Type == "Digits" && !s.IndividualDigits, "in runs")
		note(s.Type == "ByteLevel" && !orTrue(s.UseRegex), "no regex")
		note(s.Type == "ByteLevel" && orTrue(s.AddPrefixSpace), "prefix space")
		if len(settings) == 0 {
			parts = append(parts, s.Type)
		} else {
			parts = append(parts, fmt.Sprintf("%s(%s)", s.Type, strings.Join(settings, ", ")))
		}
	}
	return cmp.Or(strings.Join(parts, " + "), "none")
}
