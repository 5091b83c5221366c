package measure

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/model"
	"github.com/lockstep/lockstep/kernels"
)

// Peer is a llama-bench program, set to do what a [Bench] does.
type Peer struct {
	Path    string
	Model   string
	Threads int
	Plan    *model.Plan // nil for the CPU alone
	KVType  kernels.KVType
	Work    Workload
}

// Run has the peer warm up and time each test once, with flash attention on.
func (p Peer) Run(ctx context.Context) (Speeds, error) {
	args := slices.Concat([]string{"-m", p.Model, "-t", strconv.Itoa(p.Threads)}, p.placement(), []string{
		"-fa", "1", "-r", "1", "-o", "json", "-p", strconv.Itoa(p.Work.Prompt), "-n", strconv.Itoa(p.Work.Generate),
	})
	if p.KVType != kernels.KVF16 {
		args = append(args, "-ctk", p.KVType.String(), "-ctv", p.KVType.String())
	}
	if p.Work.Depth > 0 {
		args = append(args, "-d", strconv.Itoa(p.Work.Depth))
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, p.Path, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return Speeds{}, ctx.Err()
	} else if err != nil {
		log := strings.TrimSpace(stderr.String())
		return Speeds{}, fmt.Errorf("running %s: %w %s", p.Path, err, log[strings.LastIndexByte(log, '\n')+1:])
	}
	return p.parse(out)
}

// placement returns the flags that split the model as ours is.
func (p Peer) placement() []string {
	if p.Plan == nil {
		return []string{"-ngl", "0"}
	}
	args, layers := []string{"-ngl", "999"}, map[int]int{} // by GPU
	for i, s := range p.Plan.Shares {
		var ordinal int
		if _, err := fmt.Sscanf(s.Device, "cuda:%d", &ordinal); err != nil && s.Layers > 0 {
			args[1] = strconv.Itoa(p.Plan.GPULayers() + 1) // llama.cpp counts the LM head as a layer
		} else if err == nil {
			layers[ordinal] = s.Layers + (i+1)/len(p.Plan.Shares)
		}
	}
	if p.Plan.CPUExperts > 0 {
		args = append(args, "--n-cpu-moe", strconv.Itoa(p.Plan.CPUExperts))
	}
	shares := make([]string, slices.Max(slices.Collect(maps.Keys(layers)))+1)
	for ordinal := range shares {
		shares[ordinal] = strconv.Itoa(layers[ordinal])
	}
	return append(args, "-ts", strings.Join(shares, "/")) // which also keeps it off the other GPUs
}

func (p Peer) parse(out []byte) (s Speeds, err error) {
	var tests []struct {
		Generated int     `json:"n_gen"`
		Speed     float64 `json:"avg_ts"`
	}
	if err := json.Unmarshal(out, &tests); err != nil {
		return s, fmt.Errorf("%s did not print llama-bench's JSON: %w", p.Path, err)
	}
	for _, t := range tests {
		if t.Generated > 0 {
			s.Generate = t.Speed
		} else {
			s.Prompt = t.Speed
		}
	}
	if (s.Prompt > 0) != (p.Work.Prompt > 0) || (s.Generate > 0) != (p.Work.Generate > 0) {
		return s, fmt.Errorf("%s did not report the tests that it was asked for", p.Path)
	}
	return s, nil
}
