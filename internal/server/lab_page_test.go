package server

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/model/device"
	"github.com/lockstep/lockstep/internal/verify/testmodel"
	"github.com/lockstep/lockstep/kernels"
	"github.com/lockstep/lockstep/sampler"
)

func TestThePageInChromium(t *testing.T) {
	type visit struct {
		name string
		run  func(*testing.T, browser)
	}
	visits := []visit{{"text and chart", browseTextAndChart}, {"stopping", browseAndStop}}
	if !testing.Short() { // the others add nothing for the race detector
		visits = append(visits, []visit{
			{"keyboard alone", browseByKeyboard}, {"phone", browseOnAPhone}, {"constraints", browseConstraints},
			{"failures", browseFailures}, {"drafts", browseDrafts},
		}...)
	}
	shared := newBrowser(t)
	for _, visit := range visits {
		t.Run(visit.name, func(t *testing.T) { visit.run(t, browser{t, shared.ctx}) })
	}
}

// plainly serves a model that may not think before a grammar starts.
func plainly(t *testing.T) func(*Options) {
	return func(o *Options) { o.Path = modelFile(t, testmodel.ChatTemplate) }
}

func browseTextAndChart(t *testing.T, b browser) {
	const markup = `<img src=x id=injected>`
	s := start(t, func(o *Options) {
		c := testmodel.Tiny.Build()
		c.Metadata["tokenizer.ggml.tokens"].([]string)[testmodel.Vocab-1] = strings.ReplaceAll(markup, " ", "▁")
		o.Path, o.Name, o.APIKey = c.File(t), markup, "secret"
	})
	b.open(s)
	b.await(`!all("#login")[0].hidden`)
	b.set("key", "secret")
	b.click("#login button")
	b.await(`all(".candidate").length >= 14`)

	// The text is the API's, for the same settings.
	b.set("prompt", markup)
	b.set("length", "12")
	b.set("kind", "regex")
	b.set("constraint", "[a-z]{40}")
	b.click("#generate")
	b.await(`all(".token").length === 12 && ` + settled)
	api := s.send("POST", "/v1/completions", fmt.Sprintf(`{"prompt": %q, "max_tokens": 12, "seed": 1, "regex": "[a-z]{40}"}`, markup), "Authorization", "Bearer secret")
	text := b.eval(`all("#text")[0].textContent`)
	assert.Contains(t, api.body, fmt.Sprintf(`"text":%q`, text))
	assert.Equal(t, "true", b.eval(`new Set(all(".token").map((t) => getComputedStyle(t).backgroundColor)).size > 6`))

	// The chart follows the token and the sliders, and the text goes on from an alternative.
	b.click(".token:nth-child(4)")
	b.set("top_k", "2")
	b.await(`all("#position")[0].textContent.startsWith("Token 4") && all(".candidate:not(.cut)").length === 2 && ` + settled)
	assert.Contains(t, b.eval(`all(".figure").map((f) => f.textContent)`), "grammar")
	const other = ".candidate:not(.cut):not(.chosen)"
	want := b.eval(`all(".token").slice(0, 3).map((t) => t.textContent).join("") + all("` + other + ` .name")[0].textContent`)
	b.click(other)
	b.await(`all(".token").length === 16 && ` + settled)
	assert.Regexp(t, "^"+want, b.eval(`all("#text")[0].textContent`))

	// The rarer stages are folded away.
	b.click("#sliders summary")
	b.set("xtc_threshold", "0.01")
	b.set("xtc_probability", "1")
	b.await(`all("#left")[0].textContent.endsWith("xtc 1") && all("#xtc_probability")[0].checkVisibility() && ` + settled)
	b.set("xtc_probability", "0")

	// Markup in a token, a name or an error stays text.
	b.set("constraint", "("+markup+"){20}")
	b.set("top_k", "0")
	b.click("#generate")
	b.await(`all(".token").length === 12 && ` + settled)
	b.click(".token")
	b.await(`all("#position")[0].textContent === "The first token" && ` + settled)
	b.eval(`all(".candidate").find((c) => c.textContent.includes("injected")).click()`)
	b.await(`all(".token").length === 13 && ` + settled)
	assert.Equal(t, markup, b.eval(`all(".token")[0].textContent`))
	assert.Contains(t, b.eval(`all("#about")[0].textContent`), markup)
	b.set("kind", "schema_text")
	b.set("constraint", `{"$ref": "#/`+markup+`"}`)
	b.click("#generate")
	b.await(`all("#error")[0].textContent.includes("injected")`)
	assert.Equal(t, "0", b.eval(`all("img, #injected").length`))
}

func browseByKeyboard(t *testing.T, b browser) {
	b.open(start(t, plainly(t)))
	b.tabTo("#kind")
	b.press(kb.ArrowDown + kb.Tab + "[a-z]{150}")
	b.tabTo("#generate")
	b.press(kb.Enter)
	b.await(`all(".token").length === 80 && ` + settled)
	first := b.text("#text")

	// The answer is one tab stop, and arrows move in it.
	b.tabTo(".token")
	b.press(kb.End + kb.ArrowLeft)
	assert.True(t, b.focused(".token:nth-child(79)"))
	b.press(kb.Home + kb.ArrowRight + kb.ArrowRight + kb.ArrowDown)
	assert.True(t, b.focused(".token:nth-child(n+10)"))
	b.press(kb.ArrowUp)
	require.True(t, b.focused(".token:nth-child(3)"))
	b.await(`all("#position")[0].textContent.startsWith("Token 3") && ` + settled)
	assert.Equal(t, 1, b.tabTo("#temperature"))
	assert.Equal(t, 1, b.tabTo(".token:nth-child(3)"))

	b.eval(`addEventListener("keydown", (event) => { window.swallowed = event.defaultPrevented })`)
	b.do(chromedp.KeyEvent("c", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	assert.Equal(t, "false", b.eval("window.swallowed"))

	// So is the chart, which keeps the focus while it is drawn again.
	b.press(kb.Enter)
	b.await(`document.activeElement.matches(".chosen")`)
	for b.press(kb.Home); !b.focused(`.candidate[aria-disabled=false]:not(.chosen)`); b.press(kb.ArrowDown) {
		require.False(t, b.focused(".candidate:last-of-type"))
	}
	want := b.text(".token:nth-child(-n+2)") + b.text(":focus .name")
	b.press(kb.Enter)
	b.await(`all(".token").length === 83 && ` + settled)
	assert.Equal(t, want, b.text(".token:nth-child(-n+3)"))
	assert.True(t, b.focused(".chosen"))
	b.tabTo("#undo")
	b.press(kb.Enter)
	b.await(settled)
	assert.Equal(t, first, b.text("#text"))
	assert.True(t, b.focused(".token:nth-child(3)"))
	b.tabTo(".candidate")
	assert.Equal(t, 1, b.tabTo("#trace"))

	// The trace has each layer's kernels in order, and their shares make a whole.
	b.press(kb.Enter)
	b.await(`all(".layer").length > 0`)
	assert.Equal(t, "InputLayer 0Layer 1Output", b.text(".layer summary > :first-child"))
	b.tabTo(".layer[open] + .layer summary")
	b.press(kb.Enter)
	assert.Regexp(t, `blk\.0\.attn_q.*\(Attend\).*blk\.0\.ffn_down.*blk\.1\.attn_q`, b.text(".layer .kernel"))
	assert.Equal(t, "cpu", b.eval(`[...new Set(all(".layer .kernel > :nth-child(2)").map((e) => e.textContent))]`))
	assert.Equal(t, "1.000", b.eval(`all(".layer .kernel .bar").reduce((sum, bar) => sum + +bar.style.getPropertyValue("--p"), 0).toFixed(3)`))
}

func browseOnAPhone(t *testing.T, b browser) {
	b.open(start(t, plainly(t)))
	b.do(chromedp.EmulateViewport(360, 640, chromedp.EmulateMobile, chromedp.EmulateTouch))
	tap := func(selector string) {
		b.eval(fmt.Sprintf(`all(%q)[0].scrollIntoView({block: "nearest"})`, selector))
		require.True(t, b.inView(selector), selector)
		at := decode[[2]float64](t, b.eval(fmt.Sprintf(`JSON.stringify(all(%q).map((e) => e.getClientRects()[0])
			.map((box) => [box.x + box.width / 2, box.y + box.height / 2])[0])`, selector)))
		for _, touch := range []input.DispatchTouchEventParams{
			{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: at[0], Y: at[1]}}}, {Type: "touchEnd", TouchPoints: []*input.TouchPoint{}},
		} {
			_, err := chromedp.Call(b.ctx, input.DispatchTouchEvent, touch)
			require.NoError(t, err)
		}
	}
	b.generate("kind", "regex", "constraint", "[a-z]{150}", "temperature", "2", "top_p", "1")
	first := b.text("#text")

	tap(".token:nth-child(70)")
	b.await(`all("#next.open").length === 1 && !all("#position")[0].textContent.includes("first") && ` + settled)
	for _, selector := range []string{".token[aria-selected]", "#position", ".chosen"} {
		assert.True(t, b.inView(selector), selector)
	}
	assert.Equal(t, "1.000", b.eval(`all("#chart .bar:not(.own)").reduce((sum, bar) => sum + +bar.style.getPropertyValue("--p"), 0).toFixed(3)`))

	tap(".candidate:not(.cut, .chosen)")
	b.await(`all(".token").length > 80 && ` + settled)
	tap("#undo")
	b.await(`all(".token").length === 80 && ` + settled)
	assert.Equal(t, first, b.text("#text"))
	tap("#close")
	b.await(`all("#next.open").length === 0`)
	tap("#trace")
	b.await(`all(".layer").length > 0`)
	assert.Equal(t, "360", b.eval(`document.documentElement.scrollWidth`), "a phone needs no sideways scrolling")
}

func browseConstraints(t *testing.T, b browser) {
	b.open(start(t, plainly(t)))
	answer := func() string { return b.text(".token:not(.control)") }
	b.generate("kind", "regex", "constraint", "√🙂中")
	assert.Equal(t, "√🙂中", answer())
	assert.Empty(t, b.text("#ending"))
	b.click(".token:nth-child(2)") // a byte from the middle of √
	b.await(`all(".chosen .name")[0].textContent === "‹88›" && ` + settled)
	b.click(".chosen")
	b.await(`!all("#undo")[0].hidden && ` + settled)
	assert.Equal(t, "√🙂中", answer())
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		require.NoError(t, err)
		assert.Greater(t, b.contrast(".cut .name, .cut .figure"), 4.5, scheme)
	}

	b.generate("constraint", `\x01`)
	assert.Equal(t, "‹U+0001›", b.text(".chosen .name"))

	b.generate("kind", "schema_text", "constraint", `{"const":9007199254740993}`)
	assert.Equal(t, "9007199254740993", strings.TrimSpace(answer()))
	schema := `{"type": "object", "additionalProperties": false, "required": ["name", "2024", "7"],
		"properties": {"name": {"const": 1}, "2024": {"const": 2}, "7": {"const": 3}}}`
	b.generate("constraint", strings.ReplaceAll(schema, ", ", ",\n"))
	assert.Regexp(t, `(?s)"name".*"2024".*"7"`, answer())
	assert.Equal(t, "true", b.eval(`all("#constraint").every((box) => box.scrollHeight <= box.clientHeight)`), "the whole schema shows")

	b.generate("length", "3")
	assert.Equal(t, "Cut off by the token limit.", b.text("#ending"))
	b.generate("length", "9999", "kind", "regex", "constraint", "x{999}")
	assert.Equal(t, "Cut off: the context is full.", b.text("#ending"))

	// An edit makes the chart stale, until it is taken back.
	for _, edit := range [][2]string{{"prompt", "Another"}, {"constraint", "y+"}, {"kind", ""}} {
		before := b.eval(`all("#` + edit[0] + `")[0].value`)
		b.set(edit[0], edit[1])
		assert.Contains(t, b.text("#stale"), "Stale", edit)
		b.eval(`all(".chosen")[0].click()`)
		assert.Equal(t, "true", b.eval(settled+` && all("#undo")[0].hidden`), "a stale row does nothing")
		b.set(edit[0], before)
		assert.Empty(t, b.text("#stale"), edit)
	}
}

func browseFailures(t *testing.T, b browser) {
	s := start(t, plainly(t), func(o *Options) {
		o.APIKey, o.Sampling = "sécret", func(c sampler.Config) sampler.Config {
			c.Temperature, c.TopK = 1.25, 200
			return c
		}
	})
	b.open(s)
	assert.Equal(t, "The server needs its API key.", b.text("#error"))
	b.set("key", "sécret") // and not its button
	b.set("prompt", "Hi")
	b.click("#generate")
	b.await(`all(".token").length > 0 && ` + settled)
	assert.Equal(t, "1.25,200,true", b.eval(`[all("#temperature")[0].value, all("#top_k")[0].value, all("#chat")[0].checked]`))
	answer := b.text("#text")

	fails := func(message string, form ...string) {
		t.Helper()
		b.generate(form...)
		assert.Regexp(t, message, b.text("#error"))
		assert.Equal(t, answer, b.text("#text"))
	}
	fails("constraint is refused", "kind", "regex", "constraint", "(")
	fails("constraint is refused", "kind", "schema_text", "constraint", `{"a": 1}, "seed": 2`)
	b.set("kind", "")
	assert.Empty(t, b.text("#error"))
	fails("refused this API key", "key", "wrong")
	fails("^$", "key", "sécret")
	s.stop()
	fails("^The server does not answer")
	b.click(".token:last-child")
	b.await(`all("#stale")[0].textContent !== "" && ` + settled)
}

// A gate holds up the forward passes that reach a position, until it is opened.
type gate struct {
	kernels.Backend
	at     *atomic.Int32
	opened chan struct{}
}

func (g gate) Embed(batch *kernels.Batch, x kernels.Buffer, table kernels.Matrix) {
	if slices.ContainsFunc(batch.Rows, func(r kernels.Row) bool { return r.Pos >= g.at.Load() }) {
		<-g.opened
	}
	g.Backend.Embed(batch, x, table)
}

// startGated returns a server, and functions that shut its gate at a position and open it for good.
func startGated(t *testing.T) (_ *running, shut func(int32), open func()) {
	at, opened, name := new(atomic.Int32), make(chan struct{}), fmt.Sprintf("%p", new(int))
	at.Store(math.MaxInt32)
	device.Register(name, func(l kernels.Limits, o device.Options) (kernels.Backend, error) {
		be, err := device.Open("cpu", l, o)
		return gate{be, at, opened}, err
	})
	s := start(t, plainly(t), func(o *Options) { o.Engine.Device, o.Engine.NoSpeculation = name, true })
	open = sync.OnceFunc(func() { close(opened) })
	t.Cleanup(open)
	return s, at.Store, open
}

func browseAndStop(t *testing.T, b browser) {
	s, shut, open := startGated(t)
	b.open(s)
	shut(20)
	b.click("#chat")
	b.set("prompt", "x")
	b.set("kind", "regex")
	b.set("constraint", "~{99}")
	b.click("#generate")
	b.await(`all(".token").length > 10`)
	b.tabTo("#stop")
	b.press(kb.Enter)
	b.await(`all("#ending")[0].textContent === "Stopped."`)
	assert.True(t, b.focused("#generate"))
	open()
	b.await(settled)
	assert.Equal(t, []string{"~", "100.0%", ""}, []string{b.text(".chosen .name"), b.text(".chosen .figure"), b.text("#stale")})

	s, shut, open = startGated(t)
	b.open(s)
	shut(0)
	assert.Contains(t, b.text("#why"), "order")
	b.tabTo("#experiment")
	b.press(kb.Enter)
	b.await(`all("#doing")[0].textContent.includes("0 of 12 runs") && !all("#progress")[0].hidden`)
	b.press(kb.Tab + kb.Enter)
	b.await(`all("#doing")[0].textContent === "Stopped."`)
	open()
	s.await("the experiment gives its place back", func() bool { return s.held() == 0 })
	b.press(kb.Enter)
	b.await(`all("#findings h3").length === 3 && all("#halt")[0].disabled`)
	assert.Equal(t, "1", b.eval(`all("#progress")[0].value`))
	assert.Equal(t, "Every run gave the same bits.", b.eval(`all("#findings .note")[0].textContent`))
	assert.NotContains(t, b.eval(`all("#findings .note")[2].textContent`), "the same bits")
}

func browseDrafts(t *testing.T, b browser) {
	// The model drafts for itself, so every guess is right: after the prompt's step, each takes 3 drafted tokens and draws one more.
	// The chart's row is cached when the page opens, so no other request shares a step.
	b.open(start(t, plainly(t), func(o *Options) { o.Engine.Draft, o.Engine.DraftFixed = o.Path, 3 }))
	b.generate("length", "9", "temperature", "0")
	assert.Equal(t, "-ddd-ddd-", b.eval(`all(".token").map((t) => getComputedStyle(t).textDecorationLine === "underline" ? "d" : "-").join("")`))
	assert.Equal(t, "6 of 6", b.text("#accepted"))
}
