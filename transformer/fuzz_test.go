package transformer_test

import (
	"bytes"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/gguf"
	"github.com/lockstep/lockstep/internal/bench/measure"
	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/internal/verify/damage"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/transformer"
)

// Changing a file's bytes seldom gets past the check of its shapes. So these tests also change a family's settings, and then
// give it tensors to fit: that reaches the kernels with shapes that nobody meant them for.

var fuzzedKeys = strings.Fields(`attention.head_count attention.head_count_kv attention.key_length attention.key_length_swa
	attention.recurrent_layers attention.shared_kv_layers attention.sliding_window attention.sliding_window_pattern block_count
	context_length embedding_length embedding_length_per_layer_input expert_count expert_feed_forward_length
	expert_shared_feed_forward_length expert_used_count feed_forward_length full_attention_interval nextn_predict_layers
	rope.dimension_count rope.dimension_count_swa rope.scaling.original_context_length
	ssm.conv_kernel ssm.group_count ssm.state_size ssm.time_step_rank`)

var (
	fuzzedFloatKeys = strings.Fields(`attention.layer_norm_rms_epsilon expert_weights_scale final_logit_softcapping logit_scale rope.freq_base
		rope.freq_base_swa rope.scaling.attn_factor rope.scaling.factor rope.scaling.yarn_beta_fast rope.scaling.yarn_beta_slow`)
	fuzzedFloats  = []float32{0, 1e-45, 0.5, 1, 1.0000001, 1e4, math.MaxFloat32, -1, float32(math.NaN())}
	architectures = strings.Fields("llama phi3 qwen2 qwen3 qwen3moe qwen35 qwen35moe gemma3 gemma4 gpt2 mistral3 smollm3 qwen3vl qwen3vlmoe qwen3next muse-glimmer")
	optional      = strings.Fields(`attn_qkv.weight attn_q.bias attn_qkv.bias attn_output.bias ffn_up.bias ffn_down.bias
		ffn_gate_up_exps.weight ffn_down_exps.scale attn_qkv_gate.weight ssm_beta_alpha.weight layer_output_scale.weight ssm_in.weight`)
)

// A mutant is a family's file, short of its weights.
type mutant struct {
	architecture string
	settings     gguf.Metadata // without the architecture in front
	shapes       map[string][]int
	vocab        int
	types        []tensor.Type // dealt in turn, where they fit
	unfitted     bool          // the tensors keep their old shapes
	spoiled      [][2]byte     // seeds for damage to the bytes
}

func readMutants(t testing.TB) (all []mutant) {
	paths, err := filepath.Glob("../testdata/families/*.gguf")
	require.NoError(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		f, err := gguf.Parse(data)
		require.NoError(t, err)
		m := mutant{architecture: f.Metadata["general.architecture"].(string), settings: gguf.Metadata{}, shapes: map[string][]int{}, vocab: 37}
		for key, value := range f.Metadata {
			if key, ok := strings.CutPrefix(key, m.architecture+"."); ok && !strings.Contains(key, "value_length") {
				m.settings[key] = value
			}
		}
		for _, each := range f.Tensors {
			m.shapes[each.Name] = each.Shape
		}
		all = append(all, m)
	}
	return all
}

func pick[T any](from []T, n byte) T { return from[int(n)%len(from)] }

// edit makes one change, of a kind, to a thing, by an amount.
func (m *mutant) edit(kind, which, n byte) {
	switch key := pick(fuzzedKeys, which); kind % 16 {
	case 0, 1, 2:
		m.settings[key] = uint32(n % 10)
	case 3:
		m.settings[key] = uint32(n)
	case 4, 5:
		m.settings[key] = uint32(n%66) * 8
	case 6:
		m.settings[key] = uint64(1)<<(n%64) - uint64(n>>7)
	case 7: // a value for each layer
		values := make([]int32, min(uint(m.settings.Fields().Int("block_count")), 8))
		for i := range values {
			values[i] = int32(n>>i&1 + kind>>4)
		}
		m.settings[key] = values
	case 8:
		delete(m.settings, key)
	case 9:
		m.settings[pick(fuzzedFloatKeys, which)] = pick(fuzzedFloats, n)
	case 10:
		m.architecture = pick(architectures, which)
	case 11:
		m.types = append(m.types, pick(tensor.SupportedTypes(), which))
	case 12:
		m.vocab = 3 + int(n)
	case 13:
		if names := slices.Sorted(maps.Keys(m.shapes)); n%2 == 0 && len(names) > 1 {
			delete(m.shapes, pick(names, which))
		} else {
			m.shapes["blk.0."+pick(optional, which)] = []int{1}
		}
	case 14:
		m.spoiled = append(m.spoiled, [2]byte{which, n})
	case 15:
		m.unfitted = n%4 == 0
	}
}

// write returns the file, or nil if it would be too large to run quickly.
func (m *mutant) write(t *testing.T, weights bool) []byte {
	metadata, fields := gguf.Metadata{"general.architecture": m.architecture}, m.settings.Fields()
	for key, value := range m.settings {
		metadata[m.architecture+"."+key] = value
	}
	if m.settings.Has("ssm.state_size") {
		metadata[m.architecture+".ssm.inner_size"] = uint32(fields.Int("ssm.state_size") * fields.Int("ssm.time_step_rank"))
	}
	var tensors []tensor.Tensor
	rng, room := rand.New(rand.NewPCG(1, 1)), 1<<20
	for i, name := range slices.Sorted(maps.Keys(m.shapes)) {
		w := tensor.Tensor{Name: name, Type: tensor.F32, Shape: m.shapes[name]}
		if !weights {
			w.Shape = []int{0, w.Rows()}
		}
		if float64(w.Rows())*float64(w.Cols()) > float64(room) {
			return nil
		}
		if types := append([]tensor.Type{tensor.Q8_0}, m.types...); w.Cols()%types[i%len(types)].BlockLen() == 0 {
			w.Type = types[i%len(types)]
		}
		if w.Data, room = make([]byte, w.Bytes()), room-w.Rows()*w.Cols(); strings.HasPrefix(name, "rope_") {
			w.Type, w.Data = tensor.F32, bytes.Repeat([]byte{0, 0, 0x80, 0x3f}, w.Rows()*w.Cols()) // ones
		} else {
			copy(w.Data, tensor.Random(w.Type, len(w.Data)/w.Type.BlockBytes(), w.Type.BlockLen(), rng, 0.2).Data)
		}
		tensors = append(tensors, w)
	}
	var file bytes.Buffer
	require.NoError(t, gguf.Write(&file, metadata, tensors))
	return file.Bytes()
}

// build returns the file after the edits, which are three bytes each.
func (m mutant) build(t *testing.T, edits []byte) []byte {
	m.settings, m.shapes = maps.Clone(m.settings), maps.Clone(m.shapes)
	for ; len(edits) >= 3; edits = edits[3:] {
		m.edit(edits[0], edits[1], edits[2])
	}
	if !m.unfitted {
		f, err := gguf.Parse(m.write(t, false))
		require.NoError(t, err)
		if wanted := transformer.Wanted(f, m.vocab); wanted != nil {
			maps.DeleteFunc(wanted, func(_ string, shape []int) bool { return shape == nil })
			m.shapes = wanted
		}
	}
	data := m.write(t, true)
	for _, s := range m.spoiled {
		if len(data) == 0 {
			break
		} else if at := int(s[0]) * len(data) / 256; s[1]%2 == 0 {
			copy(data[at&^3:], bytes.Repeat(pick([][]byte{{0xff}, {0, 0x7c, 0x80, 0x7f}, {0xff, 0x7b, 0x7f, 0x7f}}, s[1]), 64)) // NaN, infinity, the most
		} else {
			copy(data, damage.Bytes(data[:min(len(data), 4096)], int(s[0])<<8|int(s[1])))
		}
	}
	return data
}

// checkRun reports whether a file ran. The assembly trusts its sizes, but ref panics where they are wrong, and the two
// differ if the assembly strays.
func checkRun(t *testing.T, data []byte) bool {
	var m model.Model
	var err error
	require.Less(t, damage.Allocated(func() {
		if m.File, err = gguf.Parse(data); err == nil {
			m.Config, err = transformer.ReadConfig(m.File)
		}
	}), 256*len(data)+1<<20)
	if err != nil {
		return false
	}
	var results [2][]float32
	context := min(m.Config.Context, 4)
	for i, device := range []string{"ref", "cpu"} {
		require.Less(t, damage.Allocated(func() {
			in, err := m.Load(model.Options{Device: device, Threads: 1, Context: context, Chunk: 3})
			require.NoError(t, err)
			defer in.Backend.Close()
			tokens := []int32{0, int32(m.Config.Vocab / 2), 0, int32(m.Config.Vocab - 1)}[:context]
			require.NoError(t, measure.Logits(t.Context(), in, tokens, max(context-2, 0), func(_ int, row []float32) {
				results[i] = append(results[i], row...)
			}))
		}), 64*len(data)+128<<20)
	}
	if !slices.ContainsFunc(results[0], func(z float32) bool { return !(math.Abs(float64(z)) <= math.MaxFloat32) }) {
		require.Equal(t, results[0], results[1])
	}
	return true
}

func TestRandomShapesAreRefusedOrRun(t *testing.T) {
	mutants, rng, ran := readMutants(t), rand.NewChaCha8([32]byte{}), map[bool]int{}
	for i := range 300 {
		edits := make([]byte, 3*(1+i%4))
		_, _ = rng.Read(edits) // it cannot fail
		ran[checkRun(t, mutants[i%len(mutants)].build(t, edits))]++
	}
	t.Log(ran)
	assert.Greater(t, min(ran[true], ran[false]), 50)
}

func FuzzRun(f *testing.F) {
	mutants := readMutants(f)
	for i := range mutants {
		f.Add(uint8(i), []byte{11, byte(i), 0, 12, 0, byte(i)})
	}
	f.Fuzz(func(t *testing.T, family uint8, edits []byte) { checkRun(t, pick(mutants, family).build(t, edits)) })
}
