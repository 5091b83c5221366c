package record

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/setting/settingtest"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/sampler"
)

func TestEverySamplerSettingSurvivesARecord(t *testing.T) {
	want := settingtest.Unusual()
	want.LogitBias[9] = math.Inf(-1)
	r := Record{Format: Format}
	r.Config.SetSampling(want)
	line, err := json.Marshal(r)
	require.NoError(t, err)
	back, _, err := Parse(string(line))
	require.NoError(t, err)
	assert.Equal(t, want, back[0].Config.Request(nil).Sampling)
}

func TestALineOfPromptsTakesEverySamplerSettingAndLeavesTheCommonOnes(t *testing.T) {
	base := Settings{Sampling: Sampling(sampler.Defaults()), MaxTokens: 1}
	line, err := parseLine([]byte(`{"prompt": "a", `+settingtest.JSON(settingtest.Unusual())[1:]), base)
	require.NoError(t, err)
	assert.Equal(t, settingtest.Unusual(), line.sampling())
	assert.Equal(t, sampler.Defaults(), base.sampling())
}

// These are the bytes that the first release wrote.
func TestAStageThatIsOffChangesNoRecord(t *testing.T) {
	c := Config{Settings: Settings{Sampling: Sampling(sampler.Defaults())}}
	text, err := json.Marshal(c)
	require.NoError(t, err)
	assert.Equal(t, `{"temperature":0.7,"top_k":0,"top_p":0.9,"min_p":0,"temp_last":false,"seed":0,"repeat_penalty":1,"repeat_last_n":64,`+
		`"frequency_penalty":0,"presence_penalty":0,"max_tokens":0,"ignore_eos":false,"raw":false,"sample":0,"ctx":0,"invariant":false}`, string(text))
}

func TestTallyTrimsAndPrefersTheEarliest(t *testing.T) {
	vote := Tally([]Record{{Text: "1"}, {Text: " 3"}, {Text: "2"}, {Text: "2"}, {Text: "3\n"}})
	assert.Equal(t, Vote{Text: "3", Count: 2, Of: 5}, vote)
}

func TestInOrderKeepsTheOrderAndStopsAtAnError(t *testing.T) {
	secondDone, failed := make(chan struct{}), errors.New("failed")
	var emitted []int
	err := InOrder(t.Context(), 100, 2, func(ctx context.Context, i int) (int, error) {
		switch i {
		case 0:
			<-secondDone
		case 1:
			close(secondDone)
		case 2:
			return 0, failed
		default:
			<-ctx.Done()
		}
		return 10 * i, nil
	}, func(_, value int) error {
		emitted = append(emitted, value)
		return nil
	})
	assert.Same(t, failed, err)
	assert.Equal(t, []int{0, 10}, emitted)
}

func TestTheModelsHashIsCachedUntilTheFileChanges(t *testing.T) {
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, t.TempDir())
	}
	path, long := filepath.Join(t.TempDir(), "model"), time.Now().Add(-time.Hour)
	hash := func(contents string, modified time.Time) string {
		sum, err := hashPart(gguf.Part{Path: path, ModTime: modified, Size: int64(len(contents)), Contents: strings.NewReader(contents)})
		require.NoError(t, err)
		return sum
	}
	const abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" // from FIPS 180-2
	assert.Equal(t, abc, hash("abc", long))
	assert.Equal(t, abc, hash("xyz", long), "it was not read again")
	assert.NotEqual(t, abc, hash("xyz", long.Add(time.Second)))

	young := time.Now().Add(time.Hour)
	assert.Equal(t, abc, hash("abc", young))
	assert.NotEqual(t, abc, hash("xyz", young))
}

func TestTheHashIsOfTheFileThatWasOpened(t *testing.T) {
	contents := testmodel.Tiny.Build()
	path := contents.File(t)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	f, err := gguf.Open(path)
	require.NoError(t, err)
	defer f.Close()

	contents.Metadata["general.name"] = "its successor"
	require.NoError(t, os.Rename(contents.File(t), path))
	sum, err := HashModel(f)
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(data)), sum)
}
