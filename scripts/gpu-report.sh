#!/usr/bin/env bash
# Checks and times Lockstep on a borrowed GPU, into one report. It needs only bash, coreutils and the binary, ends within its
# time limit whatever hangs, and carries on after failures. docs/gpu-report.md is its manual.
set -uo pipefail

usage() {
	cat >&2 <<-END
		$1
		usage: gpu-report.sh BINARY [flags]
		  -o FILE             the report (gpu-report.txt)
		  --seconds N         the time limit for everything (540)
		  --model FILE        take the text from this trained model, not the built-in one
		  --llama-bench PATH  compare whole models with this llama-bench
		  --ggml DIR          compare kernels with the ggml libraries in this folder
		  --device NAME       the device (cuda)
		  --rehearse          use the tiny built-in model and few cases, to try the script with --device emu
	END
	exit 2
}

binary='' report=gpu-report.txt seconds=540 trained=builtin:demo peer='' ggml='' device=cuda rehearse=false
while (($#)); do
	case $1 in
	-o | --seconds | --model | --llama-bench | --ggml | --device) (($# > 1)) || usage "$1 needs a value" ;;&
	-o) report=$2 && shift ;;
	--seconds) seconds=$2 && shift ;;
	--model) trained=$2 && shift ;;
	--llama-bench) peer=$2 && shift ;;
	--ggml) ggml=$2 && shift ;;
	--device) device=$2 && shift ;;
	--rehearse) rehearse=true ;;
	-*) usage "there is no flag $1" ;;
	*) if [[ -z $binary ]]; then binary=$1; else usage "give only one binary"; fi ;;
	esac
	shift
done
[[ -f $binary && -x $binary ]] || usage "give the path of an executable generate binary"
[[ $seconds =~ ^[1-9][0-9]*$ ]] || usage "--seconds must be a whole number above 0"
binary=$(realpath "$binary")
: >"$report" || exit 2

work=$(mktemp -d) || exit 2
running=''
declare -A writers=() # of the random models, by name
trap 'kill $running "${writers[@]}" 2>/dev/null; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP
# Each kernel is then compiled once for all steps, its compile log is not lost to an older cache, and no earlier tuning applies.
export CUDA_CACHE_PATH=$work/cache CUDA_CACHE_MAXSIZE=1073741824 LOCKSTEP_TUNING_CACHE=$work/tuning

problems=()
say() { printf '%s\n' "$*" | tee -a "$report"; }
section() { say "" && say "== $1 (at $SECONDS s)"; }
problem() { problems+=("$1") && say "PROBLEM: $1"; }

grace=3
reserved=$((seconds / 5)) # for the last table, until its turn comes
stretch=1                 # of each step's limit

# step LIMIT TITLE COMMAND... runs a command for at most LIMIT seconds, or what is left, and notes it if it fails.
step() {
	local limit=$(($1 * stretch)) title=$2 left=$((seconds - reserved - SECONDS - grace)) before status
	shift 2
	((limit > left)) && limit=$left
	if ((limit < 1)); then
		problems+=("no time left: $title")
		return 1
	fi
	say "-- $title"
	before=$(wc -c <"$report")
	# It writes straight to the report, so all that it has said outlives the script. It runs in the background so that a
	# signal is acted on at once. timeout ends the command's children with it.
	timeout --kill-after "$grace" "$limit" "$@" </dev/null >>"$report" 2>&1 &
	running=$!
	wait "$running" 2>/dev/null
	status=$? running=''
	tail -c "+$((before + 1))" "$report"
	case $status in
	0) return 0 ;;
	124 | 137) problem "stopped after $limit s: $title" ;;
	*) problem "exit code $status: $title" ;;
	esac
	return 1
}

selftest=("$binary" selftest --device "$device")
all_cases=''
# One case or more for each kind of kernel.
few_cases='Q4_0. 33x|Q6_K. 24x|Q6_K. 65x|of 6 heads|window of 40|3 groups|of 5 experts|DeltaNet of 4|rows of 4100|model mixed'
small=1b:q4_k_m medium=7b:q4_0 large=8b:q4_k_m
pp=512 tg=128 depth=4096 batch=8 repeats=3 tokens=100 half=16
if $rehearse; then
	few_cases='Q4_0. 33x' && all_cases=$few_cases
	small=builtin medium=builtin large=builtin
	pp=2 tg=1 depth=2 batch=2 repeats=1 tokens=4 half=1 stretch=10
fi

# The random models are written while the first steps run.
declare -A files=([builtin]=builtin:demo)
for model in "$small" "$medium" "$large"; do
	[[ -v files[$model] ]] && continue
	files[$model]=$work/$model.gguf
	timeout --kill-after "$grace" "$((seconds / 4 + 1))" "$binary" convert --random "${model%:*}" --quant "${model#*:}" -o "${files[$model]}" \
		</dev/null >"$work/$model.log" 2>&1 &
	writers[$model]=$!
done

# written MODEL waits for a model's file, and fails if there will be none.
written() {
	if [[ -v writers[$1] ]]; then
		if ! wait "${writers[$1]}"; then
			say "$(<"$work/$1.log")" && problem "no file: $1"
			files[$1]=''
		fi
		unset "writers[$1]"
	fi
	[[ -n ${files[$1]} ]]
}

# bench LIMIT MODEL FLAG... is one process, which loads the model once.
bench() {
	local limit=$1 model=$2
	shift 2
	written "$model" || return 0
	step "$limit" "$model bench $*" "$binary" bench -m "${files[$model]}" --device "$device" -r "$repeats" --pp "$pp" --tg "$tg" "$@"
}

# speeds LIMIT MODEL FLAG... is bench, and if that gave no speed at all, the least that might.
speeds() {
	local limit=$1 before
	before=$(wc -c <"$report")
	[[ -n $peer ]] && limit=$((limit + 30))
	bench "$limit" "${@:2}" ${peer:+--llama-bench "$peer"} || [[ $(tail -c "+$((before + 1))" "$report") == *tokens/s* ]] ||
		bench 20 "$2" --no-autotune --no-dependent-launch
}

section "Machine"
say "$(date -u), $(uname -srm), $(nproc) processors"
step 5 "version" "$binary" --version
if command -v nvidia-smi >/dev/null; then
	step 10 "card and driver" nvidia-smi --format=csv \
		--query-gpu=name,driver_version,compute_cap,memory.total,memory.used,clocks.max.sm,clocks.max.memory,power.limit,mig.mode.current
else
	say "There is no nvidia-smi; the selftest names the card."
fi

section "A short selftest"
step 60 "short selftest" "${selftest[@]}" --timeout "$((30 * stretch))s" --real=false --run "$few_cases"

section "Text"
text=("$binary" -m "$trained" --device "$device" -t 0.7 -p 0.9 -s 1 -n "$tokens" --ignore-eos)
step 30 "text from $trained" "${text[@]}" "ROMEO." ||
	step 20 "the same, with the least that a GPU needs" "${text[@]}" --no-autotune --no-dependent-launch --no-graphs --invariant "ROMEO."

section "Sampler"
step 20 "sampler" "$binary" bench --sampler --device "$device"

section "Speed"
speeds 30 "$small" --compare untuned
speeds 30 "$medium" --no-autotune --depth "0,$depth"
# Its last mode is the tuner's full search, so that every other figure is out before that starts.
speeds 150 "$large" --no-autotune --depth "0,$depth" --batch "1,$batch" --compare invariant,no-dependent-launch,no-graphs,tuned

section "Half of the layers on the CPU"
speeds 60 "$large" --gpu-layers "$half" --tg "$(((tg + 7) / 8))"

section "The timing model's constants"
step 30 "constants" "$binary" bench --constants --device "$device"

section "Kernels"
for flags in "" "--batch $batch --depth $depth --pp 0"; do
	read -ra flags <<<"--kernels $flags"
	if ! bench 30 "$large" "${flags[@]}" ${ggml:+--ggml "$ggml"} && [[ -n $ggml ]]; then
		ggml='' # it may be the cause
		bench 30 "$large" "${flags[@]}"
	fi
done

section "The whole selftest"
step 150 "selftest" "${selftest[@]}" --timeout "$((30 * stretch))s" --verbose --run "$all_cases"

section "compute-sanitizer"
if sanitizer=$(PATH=$PATH:/usr/local/cuda/bin command -v compute-sanitizer); then
	for tool in memcheck racecheck; do
		step 40 "$tool" "$sanitizer" --tool "$tool" --target-processes all --error-exitcode 1 --print-limit 20 \
			"${selftest[@]}" --real=false --run "$few_cases"
	done
else
	say "It is not installed."
fi

section "Measured against modelled"
reserved=0
bench 120 "$large" --kernels --modelled --pp 0

section "Summary"
say "${#problems[@]} problems."
for problem in "${problems[@]}"; do say "$problem"; done
echo "The report is in $report." >&2
((${#problems[@]} == 0))
