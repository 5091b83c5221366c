package chat

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tt "github.com/lockstep/lockstep/internal/tokenizer/tokenizertest"
)

// scripts/record_templates.py makes the file.
func TestPublishedTemplatesRenderAsInTransformers(t *testing.T) {
	data, err := os.ReadFile(tt.PublicFile(t, "templates.json"))
	require.NoError(t, err)
	var templates []struct {
		Name, Source string
		Cases        []struct {
			Messages []Message
			Tools    []json.RawMessage
			Think    *bool
			Text     string
		}
	}
	require.NoError(t, json.Unmarshal(data, &templates))
	require.NotEmpty(t, templates)
	for _, published := range templates {
		t.Run(published.Name, func(t *testing.T) {
			template, err := newTemplate(t, tt.Metadata(t, "gpt-2"), published.Source)
			require.NoError(t, err)
			template.names = map[string]string{"bos_token": "<s>", "eos_token": "</s>"}
			for _, c := range published.Cases {
				text, err := template.render(c.Messages, Options{Think: c.Think, Tools: c.Tools}, time.Now(), unchanged)
				require.NoError(t, err)
				assert.Equal(t, c.Text, text)
			}
		})
	}
}
