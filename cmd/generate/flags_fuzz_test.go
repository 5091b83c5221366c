package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzFlags checks that each word of a command line reaches our flags, or is named in a note, and that a second translation
// changes nothing. Each flag's own parser then gets its value.
func FuzzFlags(f *testing.F) {
	f.Add("-hf a/b --ctx-size=64 -sys -ngl -no-cnv -fa --color on -rea off -dev CUDA0 -ngl all --gpu-memory 6GiB -l 5-inf -s -1 Hi -- -r")
	f.Add("serve --jinja -np 2 -a x --no-webui --reasoning-budget -1 --stop -md --top-k 3 --device emu,emu")
	f.Add("--no-conversation=false")
	f.Add("-r serve -sys serve")
	translated := map[string]bool{}
	for _, row := range llamaFlags {
		for name := range strings.FieldsSeq(row.names) {
			translated[name] = row.ours != ""
		}
		for value := range row.values {
			translated[value] = true
		}
	}
	f.Fuzz(func(t *testing.T, line string) {
		var notes strings.Builder
		root, args := newGenerateCommand(), strings.Split(line, " ")
		root.AddCommand(newServeCommand())
		root.SetErr(&notes)
		ours, err := translateFlags(root, args)
		if err != nil {
			require.ErrorAs(t, err, new(usageError))
			return
		}
		for _, word := range args {
			name, value, joined := strings.Cut(word, "=")
			if joined && translated[name] {
				word = value
			}
			kept := slices.ContainsFunc(ours, func(our string) bool { return strings.HasSuffix(our, word) })
			var shown strings.Builder
			require.NoError(t, show(&shown, word))
			require.True(t, kept || translated[word] || strings.Contains(notes.String(), shown.String()), "%q is lost from %q", word, ours)
		}
		again, err := translateFlags(root, ours)
		require.NoError(t, err)
		require.Equal(t, ours, again)
		cmd, rest, _ := root.Find(ours)
		_ = cmd.ParseFlags(rest)
	})
}
