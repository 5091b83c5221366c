package textfile

import (
	"fmt"
	"io"
	"os"
)

// ReadFile returns the text of a file of at most limit bytes, as Decode gives it. Errors name the file.
func ReadFile(path string, limit int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := ReadAll(f, path, limit)
	if err != nil {
		return "", err
	}
	text, err := Decode(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// ReadAll returns r's bytes as they are. It reads no further than limit, so an endless stream is an error too.
func ReadAll(r io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is over the limit of %g MiB; check that it is the file you meant", name, float64(limit)/(1<<20))
	}
	return data, err
}
