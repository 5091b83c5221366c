package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file reads the environment as Hugging Face's Python client does.

// home is the folder that Hugging Face's tools share.
func home() (string, error) {
	dir := os.Getenv("HF_HOME")
	if dir == "" {
		dir = filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache"), "huggingface")
	}
	if first, rest, _ := strings.Cut(filepath.ToSlash(dir), "/"); first == "~" {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("there is no place for the cache (%w); set HF_HOME", err)
		}
		return filepath.Join(user, rest), nil
	}
	return dir, nil
}

func offline() bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(os.Getenv("HF_HUB_OFFLINE")))
}

func endpoint() (*url.URL, error) {
	u, err := url.Parse(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"))
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("HF_ENDPOINT must be an address such as https://huggingface.co")
	}
	return u, nil
}

// token returns "" if the user has none.
func token() (string, error) {
	if t := strings.TrimSpace(os.Getenv("HF_TOKEN")); t != "" {
		return t, nil
	}
	dir, err := home()
	if err != nil {
		return "", err
	}
	data, err := os.ReadFile(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(dir, "token")))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("reading the token: %w; set HF_TOKEN instead", err)
	}
	return strings.TrimSpace(string(data)), nil
}
