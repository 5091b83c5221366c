package safetensors

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/internal/textfile"
)

// ReadJSON reads one of the JSON files that lie beside a checkpoint's weights, over what is already in v.
func ReadJSON(path string, limit int64, v any) error {
	text, err := textfile.ReadFile(path, limit)
	if err != nil {
		return err
	}
	if err = json.Unmarshal([]byte(text), v); err == nil {
		return nil
	}
	var read int64 // bytes, up to and including the fault
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		read = syntax.Offset
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		read = mismatch.Offset
	}
	line := 1 + strings.Count(text[:max(read-1, 0)], "\n")
	return fmt.Errorf("%s: line %d: %w; correct it, or download it again", path, line, textfile.Reword(err))
}
