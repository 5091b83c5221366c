package kernels

import (
	"fmt"
	"slices"
	"strings"
)

// KVType is how a cache stores keys and values. Unlike [tensor.Type], its zero value is F16.
type KVType uint8

const (
	// KVF16 is half precision.
	KVF16 KVType = iota
	// KVQ8_0 is blocks of [KVBlockLen] signed bytes that share an F16 scale, which is 53% of F16's size.
	// A head is filled with zeros up to a whole block.
	KVQ8_0 //revive:disable-line:var-naming It is the name that everyone uses.
)

// KVBlockLen is the number of a head's dimensions that share a scale in [KVQ8_0].
const KVBlockLen = 32

var kvTypeNames = []string{KVF16: "f16", KVQ8_0: "q8_0"}

// String returns "f16" or "q8_0".
func (t KVType) String() string {
	if int(t) >= len(kvTypeNames) {
		return fmt.Sprintf("KVType(%d)", t)
	}
	return kvTypeNames[t]
}

// MarshalText implements [encoding.TextMarshaler]. It fails if the type is none of the constants.
func (t KVType) MarshalText() ([]byte, error) {
	text := []byte(t.String())
	return text, t.UnmarshalText(text)
}

// UnmarshalText implements [encoding.TextUnmarshaler]. It takes a name in either case.
func (t *KVType) UnmarshalText(text []byte) error {
	i := slices.Index(kvTypeNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("the KV cache's type is %q, and must be %s", text, strings.Join(kvTypeNames, " or "))
	}
	*t = KVType(i)
	return nil
}
