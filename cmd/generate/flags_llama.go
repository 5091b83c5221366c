package main

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A llamaFlag is a flag of llama.cpp's programs. If the command has the flag that stands for it, that is used; so a row for a feature
// to come starts to work once its flag exists. Otherwise it is passed over with a note if it changes nothing, and refused if it would.
type llamaFlag struct {
	names  string // with a final = if they take a value
	ours   string
	prefix string            // of our value
	values map[string]string // ours for theirs, if they differ
	idle   string            // an expression for the values that change nothing
	why    string
}

const anyValue = ".*"

var llamaFlags = []llamaFlag{
	{names: "-hf -hfr --hf-repo =", ours: "model", prefix: "hf:"},
	{names: "--ctx-size =", ours: "ctx"},
	{names: "--predict --n-predict =", ours: "max-tokens"},
	{names: "--temperature =", ours: "temp"},
	{names: "--typical-p =", ours: "typical"},
	{names: "--top-nsigma =", ours: "top-n-sigma"},
	{names: "-sys --system-prompt =", ours: "system"},
	{names: "-r --reverse-prompt =", ours: "stop"},
	{names: "-jf =", ours: "json-schema-file"},
	{names: "-no-cnv --no-conversation", ours: "raw"},
	{names: "-np --parallel =", ours: "batch"},
	{names: "-ub --ubatch-size =", ours: "chunk"},
	{names: "-md --model-draft --spec-draft-model =", ours: "draft"},
	{names: "-hfd -hfrd --hf-repo-draft --spec-draft-hf =", ours: "draft", prefix: "hf:"},
	{names: "--draft-n --spec-draft-n-max =", ours: "draft-max"},
	{names: "--spec-type =", ours: "speculate", values: map[string]string{"none": "off"}, idle: "draft-simple|draft-mtp|ngram-.*", why: "every kind of draft is tried"},
	{names: "--draft-min --draft-p-min --spec-draft-n-min --spec-draft-p-min =", idle: anyValue, why: "a draft's length follows its measured cost"},
	{names: "-ngl --gpu-layers --n-gpu-layers =", ours: "gpu-layers"},
	{names: "-cmoe --cpu-moe", ours: "cpu-moe"},
	{names: "-ncmoe --n-cpu-moe =", ours: "n-cpu-moe"},
	{names: "-ctk --cache-type-k -ctv --cache-type-v =", ours: "kv-type"},
	{names: "-a --alias =", ours: "name"},
	{names: "--no-webui --no-ui", ours: "no-lab"},
	{names: "-dev =", ours: "device", values: map[string]string{"none": "cpu", "CUDA0": "cuda:0", "CUDA1": "cuda:1", "CUDA0,CUDA1": "cuda:0,cuda:1"}, why: "use --device"},
	{names: "-rea --reasoning =", ours: "think", values: map[string]string{"on": "true", "off": "false"}, idle: "auto", why: "--think turns thinking on or off"},
	{names: "--reasoning-budget =", ours: "think", values: map[string]string{"0": "false"}, idle: "-1", why: "only --max-tokens bounds the thoughts"},

	// Features that we lack
	{names: "-sm --split-mode -ts --tensor-split -mg --main-gpu -ot --override-tensor =", why: "--device, --gpu-layers and --n-cpu-moe say where the model runs"},
	{names: "--mirostat =", idle: "0", why: "there is no Mirostat; the nearest stage is --typical"},
	{names: "--dynatemp-range =", idle: `0(\.0*)?`, why: "the sampler has no such stage; see --help"},
	{names: "--mirostat-lr --mirostat-ent --dynatemp-exp =", idle: anyValue, why: "its stage is off"},
	{names: "--samplers --sampler-seq --sampling-seq =", why: "the stages have one order, but for --temp-last"},
	{names: "--lora --lora-scaled --control-vector =", why: "there are no adapters, so give --model one that is merged"},
	{names: "-mm --mmproj --image --audio =", why: "only text goes in"},
	{names: "--embedding --embeddings --reranking --rerank", why: "only text comes out"},
	{names: "--rope-scaling --rope-scale --rope-freq-base --rope-freq-scale --yarn-orig-ctx --override-kv =", why: "the model's settings come from its file"},
	{names: "--context-shift", why: "the context never shifts, so raise --ctx"},
	{names: "-hff --hf-file -mu --model-url =", why: "use --model hf:OWNER/REPO:QUANT"},
	{names: "-hft --hf-token =", why: "set HF_TOKEN"},
	{names: "--chat-template =", why: "use --chat-template-file"},
	{names: "-sysf --system-prompt-file =", why: "use --system"},
	{names: "-e --escape", why: "a prompt is taken as it is, and --file can hold any"},
	{names: "-to =", why: "use --timeout, with a unit, as in 600s"},
	{names: "--api-key-file =", why: "set " + apiKeyVariable},
	{names: "--ssl-key-file --ssl-cert-file --api-prefix =", why: "a proxy can add that"},
	{names: "--keep =", idle: "0", why: "the context never shifts"},
	// Pflag would take each of these short ones for several of ours.
	{names: "-bf -cl -dr -dt -gan -gaw -lcs -lcd -mmu -mv -hfv -hffv -hfrv -ptc -sp -if -mli -ag -ncffn -nkvo -nocb -no-kvu " +
		"-td -tbd -Cd -Crd -Cbd -cd -ctkd -ctvd -otd -cmoed -ncmoed -devd -ngld " +
		"--no-kv-offload --rpc --in-prefix --in-suffix --prompt-cache --slot-save-path --models-dir --log-file", why: "there is no such feature"},

	// What is so anyway, or is only about speed
	{names: "-fa --flash-attn =", idle: anyValue, why: "attention is always fused, and there is no flag for it"},
	{names: "-b --batch-size =", idle: anyValue, why: "--chunk sets the prompt tokens of a step"},
	{names: "-tb --threads-batch =", idle: anyValue, why: "--threads sets all threads"},
	{names: "--reasoning-format =", idle: "auto|deepseek", why: "the server always gives thoughts as reasoning_content"},
	{names: "--jinja -cnv --conversation -st --single-turn -i --interactive --no-escape --no-display-prompt --no-context-shift --no-warmup " +
		"--simple-io --no-mmproj -cb --cont-batching --metrics -kvu --kv-unified", idle: anyValue, why: "that is how it works anyway"},
	{names: "--mlock --mmap --no-mmap --swa-full", idle: anyValue, why: "there is one way to hold a model"},
	{names: "-lm --load-mode -lzm --lazy-mode --numa =", idle: anyValue, why: "there is one way to hold a model"},
	{names: "-dio --direct-io -ndio --no-direct-io -nr --no-repack", idle: anyValue, why: "there is one way to hold a model"},
	{names: "-cram --cache-ram --cache-reuse -ctxcp --ctx-checkpoints -cms -cpent -sps --slot-prompt-similarity =",
		idle: anyValue, why: "the prefix cache is always on, within --kv-tokens"},
	{names: "-fit --fit -fitt --fit-target -fitc --fit-ctx =", idle: anyValue, why: "a model is always fitted to memory, and --gpu-memory bounds that"},
	{names: "-C --cpu-mask -Cr --cpu-range -Cb -Crb --prio --poll --threads-http =", idle: anyValue, why: "--threads is the only flag for threads"},
	{names: "-bs --backend-sampling -kvo --kv-offload -no-ag --cache-prompt --warmup --no-slots --webui", idle: anyValue, why: "that is how it works anyway"},
	{names: "-co --color -lv --verbosity --log-verbosity --log-colors =", idle: anyValue, why: "standard error has one level of detail"},
	{names: "-v --verbose --log-disable --log-prefix --log-timestamps --perf --no-perf", idle: anyValue, why: "standard error has one level of detail"},
}

// wereSwitches took no value in older releases of llama.cpp.
var wereSwitches = []string{"-fa", "--flash-attn", "-co", "--color", "--log-colors"}

// translateFlags returns a command line with our flags in place of llama.cpp's. Pflag alone would read -hf as -h -f.
func translateFlags(root *cobra.Command, args []string) (ours []string, err error) {
	cmd, _, _ := root.Find(args)
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) || slices.Equal(args, []string{"-v"}) { // alone, that is --version
		return args, nil
	}
	var cacheTypes []string
	for len(args) > 0 && args[0] != "--" {
		name, value, joined := strings.Cut(args[0], "=")
		own, n := ownFlag(cmd.Flags(), name), 1
		at := slices.IndexFunc(llamaFlags, func(f llamaFlag) bool { return name != "" && slices.Contains(strings.Fields(f.names), name) })
		if own != nil || at < 0 {
			if own != nil && own.NoOptDefVal == "" && !joined { // its value may look like a flag
				n = min(2, len(args))
			}
			ours, args = append(ours, args[:n]...), args[n:]
			continue
		}
		f := llamaFlags[at]
		isSwitch := slices.Contains(wereSwitches, name) && (len(args) == 1 || !slices.Contains([]string{"on", "off", "auto", "1", "0"}, args[1]))
		if takesValue := strings.HasSuffix(f.names, "="); joined && !takesValue {
			return nil, usagef("llama.cpp's %s takes no value", name)
		} else if takesValue && !joined && !isSwitch {
			if len(args) == 1 {
				return nil, usagef("%s needs a value", name)
			}
			value, n = args[1], 2
		}
		translated, err := f.translate(cmd, strings.Join(args[:n], " "), value)
		if err != nil {
			return nil, err
		}
		if f.ours == "kv-type" {
			cacheTypes = append(cacheTypes, value)
		}
		ours, args = append(ours, translated...), args[n:]
	}
	return append(ours, args...), checkCacheTypes(cmd, cacheTypes)
}

// checkCacheTypes takes the values of -ctk and -ctv, which llama.cpp keeps apart.
func checkCacheTypes(cmd *cobra.Command, types []string) error {
	if len(types) == 1 && types[0] != "f16" {
		notef(cmd, "llama.cpp's -ctk and -ctv are both our --kv-type, so the keys and the values are both %s", types[0])
	} else if types = slices.Compact(types); len(types) > 1 {
		return usagef("keys and values have one --kv-type, and -ctk and -ctv give %s", strings.Join(types, " and "))
	}
	return nil
}

func ownFlag(set *pflag.FlagSet, name string) *pflag.Flag {
	if long, isLong := strings.CutPrefix(name, "--"); isLong {
		return set.Lookup(long)
	} else if len(name) == 2 && name[0] == '-' {
		return set.ShorthandLookup(name[1:])
	}
	return nil
}

func (f llamaFlag) translate(cmd *cobra.Command, given, value string) ([]string, error) {
	switch own := cmd.Flags().Lookup(f.ours); {
	case own != nil && !strings.HasSuffix(f.names, "="):
		return []string{"--" + f.ours}, nil
	case own != nil && (f.values == nil || f.values[value] != ""):
		return []string{"--" + f.ours + "=" + f.prefix + cmp.Or(f.values[value], strings.TrimPrefix(value, f.prefix))}, nil
	case f.idle != "" && regexp.MustCompile("^("+f.idle+")$").MatchString(value):
		notef(cmd, "llama.cpp's %s changes nothing here: %s", given, f.why)
		return nil, nil
	case f.why == "":
		return nil, usagef("llama.cpp's %s is our --%s, which `%s` does not take", given, f.ours, cmd.CommandPath())
	}
	return nil, usagef("llama.cpp's %s is not supported: %s", given, f.why)
}
