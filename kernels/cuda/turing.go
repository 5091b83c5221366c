package cuda

// The committed PTX is for Ampere (sm_80). Turing (sm_75) lacks a few of its instructions, so for such a GPU each is
// replaced, as a module loads, by older ones that give the same result. Newer GPUs pay nothing, and no kernel is written twice.

import (
	"regexp"
	"strings"
)

// A lowering replaces one instruction. Its pattern starts at the opcode, and its replacement is a [regexp.Regexp.Expand] template.
type lowering struct {
	pattern     *regexp.Regexp
	replacement string
}

// lower makes one from a pattern in which . is itself, and each # is an operand, or an element of one in braces.
func lower(pattern, replacement string) lowering {
	pattern = strings.NewReplacer(".", `\.`, "{", `\{`, "}", `\}`, "[", `\[`, "]", `\]`, " ", " *", "#", `([^,;{}\]]+)`).Replace(pattern)
	return lowering{regexp.MustCompile("^" + pattern + ";"), "{ " + replacement + " }"}
}

const (
	// A copy is made at once, through registers, so there is nothing to wait for. It reads all of its bytes or none.
	copyVector = `.reg .pred lo_p; .reg .b32 lo_<4>; setp.ne.u32 lo_p, $4, 0; ` +
		`mov.b32 lo_0, 0; mov.b32 lo_1, 0; mov.b32 lo_2, 0; mov.b32 lo_3, 0; ` +
		`@lo_p ld.global.cg$1.v4.b32 {lo_0, lo_1, lo_2, lo_3}, [$3]; st.shared.v4.b32 [$2], {lo_0, lo_1, lo_2, lo_3};`
	mmaOfBytes = `mma.sync.aligned.m8n8k16.row.col.s32.$1.s8.s32 `
	mmaOfF16s  = `mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 `
)

var lowerings = []lowering{
	lower(`cp.async.cg.shared.global(|.L2::128B) [#], [#], 16, #`, copyVector),
	lower(`cp.async.ca.shared.global [#], [#], 8`, `.reg .b64 lo_0; ld.global.b64 lo_0, [$2]; st.shared.b64 [$1], lo_0;`),
	lower(`cp.async.(?:commit_group|wait_group \d+)`, ``),

	// Every redux is over a whole warp.
	lower(`redux.sync.(add|min|max).(u32|s32) #, #, #`, `.reg .b32 lo_<2>; mov.b32 lo_0, $4; `+butterfly+`mov.b32 $3, lo_0;`),
	lower(`max.NaN.f32 #, #, #`, `.reg .pred lo_p; setp.nan.f32 lo_p, $2, $3; max.f32 $1, $2, $3; @lo_p mov.b32 $1, 0x7fffffff;`),
	lower(`cvt.rn.f16x2.f32 #, #, #`, `.reg .b16 lo_<2>; cvt.rn.f16.f32 lo_1, $2; cvt.rn.f16.f32 lo_0, $3; mov.b32 $1, {lo_0, lo_1};`),

	// Turing's tensor cores take the same fragments, but fewer at a time: one of A by one of B, or for floats two by one.
	lower(`mma.sync.aligned.m16n8k32.row.col.s32.(s8|u8).s8.s32 {#,#,#,#}, {#,#,#,#}, {#,#}, {#,#,#,#}`, `.reg .b32 lo_<4>; `+
		mmaOfBytes+`{lo_0, lo_1}, {$6}, {$10}, {$12, $13}; `+mmaOfBytes+`{lo_2, lo_3}, {$7}, {$10}, {$14, $15}; `+
		mmaOfBytes+`{lo_0, lo_1}, {$8}, {$11}, {lo_0, lo_1}; `+mmaOfBytes+`{$4, $5}, {$9}, {$11}, {lo_2, lo_3}; `+
		`mov.b32 $2, lo_0; mov.b32 $3, lo_1;`),
	lower(`mma.sync.aligned.m16n8k16.row.col.s32.(s8|u8).s8.s32 {#,#,#,#}, {#,#}, {#}, {#,#,#,#}`, `.reg .b32 lo_<2>; `+
		mmaOfBytes+`{lo_0, lo_1}, {$6}, {$8}, {$9, $10}; `+mmaOfBytes+`{$4, $5}, {$7}, {$8}, {$11, $12}; mov.b32 $2, lo_0; mov.b32 $3, lo_1;`),
	lower(`mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {#,#,#,#}, {#,#,#,#}, {#,#}, {#,#,#,#}`, `.reg .f32 lo_<4>; `+
		mmaOfF16s+`{lo_0, lo_1, lo_2, lo_3}, {$5, $6}, {$9}, {$11, $12, $13, $14}; `+
		mmaOfF16s+`{$1, $2, $3, $4}, {$7, $8}, {$10}, {lo_0, lo_1, lo_2, lo_3};`),
}

var butterfly = func() (steps string) {
	for _, distance := range []string{"16", "8", "4", "2", "1"} {
		steps += "shfl.sync.bfly.b32 lo_1, lo_0, " + distance + ", 31, $5; $1.$2 lo_0, lo_0, lo_1; "
	}
	return steps
}()

// newerThanTuring finds the start of each instruction that may need lowering.
var newerThanTuring = []string{"cp.async", "redux", "max.NaN", "cvt.rn.f16x2", "mma"}

// forTuring returns a module for sm_75, with the instructions that its source leaves in comments for that turned on.
// It keeps the numbers of the lines. What it cannot lower, such as anything on BF16, it leaves for the driver to refuse.
func forTuring(ptx string) string {
	var out strings.Builder
	for line := range strings.Lines(strings.NewReplacer("//sm_75 ", "", ".target sm_80", ".target sm_75").Replace(ptx)) {
		out.WriteString(lowerLine(line))
	}
	return out.String()
}

func lowerLine(line string) string {
	text := strings.TrimLeft(line, " \t")
	for _, start := range newerThanTuring {
		if !strings.HasPrefix(text, start) {
			continue
		}
		for _, l := range lowerings {
			if at := l.pattern.FindStringSubmatchIndex(text); at != nil {
				return string(l.pattern.ExpandString([]byte{'\t'}, l.replacement, text, at)) + lowerLine(text[at[1]:])
			}
		}
	}
	return line
}
