package textfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// EachJSON calls use with each JSON value in text. That is JSON Lines, but a value may also span lines.
// An error, use's included, names the line on which the value starts.
func EachJSON(text string, use func(value []byte) error) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	for {
		rest := strings.TrimLeft(text[decoder.InputOffset():], " \t\r\n")
		var value json.RawMessage
		err := decoder.Decode(&value)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			err = fmt.Errorf("not valid JSON: %w", err)
		default:
			err = use(value)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", 1+strings.Count(text[:len(text)-len(rest)], "\n"), err)
		}
	}
}
