package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const mixture = "../../testdata/families/qwen3moe.gguf"

func TestPlacementFlagsMoveLayersAndChangeNoBit(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	hashes := map[string]bool{}
	for flags, device := range map[string]string{
		"--device emu --gpu-layers 0": "cpu", "--device emu -ngl 1": "cpu+emu", "--device emu,emu -ngl all": "emu+emu", "--device emu --cpu-moe": "cpu+emu",
	} {
		r := records(t, "", append(strings.Fields(flags), "-m", mixture, "--raw", "--invariant", "-s", "1", "-n", "2", "a")...)[0]
		assert.Equal(t, device, strings.Replace(r.Engine.Device, "ref", "cpu", 1), flags) // a processor without AVX2 gets ref
		hashes[r.LogitsSHA256] = true
	}
	assert.Len(t, hashes, 1)
}

func TestPlacementFlagsAreHonouredOrRefused(t *testing.T) {
	for flags, want := range map[string]struct {
		code int
		says string
	}{
		"--device emu --n-cpu-moe 1":                  {0, "Plan: cpu has the experts of 1 layer"},
		"--device emu --gpu-memory 1MiB":              {1, "more than the 1.00 MiB that it can give"},
		"--device cpu --gpu-layers 2":                 {exitUsage, "needs a GPU"},
		"--device cpu,emu":                            {exitUsage, "only GPUs can be listed"},
		"--device cuda,cuda:0":                        {exitUsage, "listed twice"},
		"--device emu,":                               {exitUsage, `there is no device ""`},
		"--gpu-layers some":                           {exitUsage, "give a number"},
		"--gpu-memory lots":                           {exitUsage, "such as 6GiB"},
		"--gpu-memory 0":                              {exitUsage, "such as 6GiB"},
		"--n-cpu-moe -1":                              {exitUsage, "negative"},
		"--cpu-moe --n-cpu-moe 1":                     {exitUsage, "not both"},
		"bench --kernels --device emu --gpu-layers 1": {exitUsage, "runs on one device"},
	} {
		args := append(strings.Fields(flags), "-m", mixture)
		if args[0] != "bench" {
			args = append(args, "--raw", "-n", "1", "a")
		}
		out := generate(t, "", args...)
		assert.Equal(t, want.code, out.code, flags)
		assert.Contains(t, out.stderr, want.says, flags)
	}
}

func TestInspectPrintsThePlan(t *testing.T) {
	inspect := func(flags ...string) (in inspection) {
		out := generate(t, "", append([]string{"inspect", "--json", "-m", mixture, "--device", "emu"}, flags...)...)
		require.NoError(t, json.Unmarshal([]byte(out.stdout), &in), out.stderr)
		return in
	}
	whole := inspect().Plan
	require.Len(t, whole.Devices, 1)
	assert.True(t, whole.Fits)

	less, _ := json.Marshal(whole.Devices[0].Bytes - 1)
	split := inspect("--gpu-memory", string(less)).Plan
	assert.True(t, split.Fits)
	assert.Len(t, split.Devices, 2)

	refused := inspect("--gpu-memory", "1MiB", "-ngl", "2")
	assert.True(t, refused.CanRun)
	assert.False(t, refused.Plan.Fits)
	assert.Contains(t, refused.Plan.Summary, "with 2 layers")
}
