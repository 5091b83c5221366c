package hub

import (
	"fmt"
	"regexp"
	"strings"
)

const prefix = "hf:"

// A word cannot start or end with a dot or hold a slash, so it is safe both in an address and as a file's name.
const word = `\w(?:[\w.-]{0,200}\w)?`

var (
	nameSyntax = regexp.MustCompile(`^` + prefix + `(` + word + `/` + word + `)(?::(` + word + `))?$`)
	wordSyntax = regexp.MustCompile(`^` + word + `$`)
)

// IsName reports whether s is meant as the name of a model on the hub, rather than as a path.
func IsName(s string) bool { return strings.HasPrefix(s, prefix) }

// parseName returns OWNER/REPO, and QUANT in lower case or "".
func parseName(name string) (repo, quant string, err error) {
	parts := nameSyntax.FindStringSubmatch(name)
	if parts == nil || strings.Contains(parts[1], "--") { // the hub forbids that too, so the cache can use it
		return "", "", fmt.Errorf("%q is not of the form hf:OWNER/REPO[:QUANT], such as "+
			"hf:HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0", name)
	}
	return parts[1], strings.ToLower(parts[2]), nil
}
