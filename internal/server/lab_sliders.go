package server

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/lockstep/lockstep/sampler"
)

// index serves the page, with a slider for each setting whose declaration has one. Those that few runs use are folded away.
func index(x *exchange) error {
	var usual, more []byte
	for _, s := range declared {
		if len(s.Slider) == 0 {
			continue
		}
		off := "" // the values that are shown as "off"
		if !s.Always && s.With == nil || s.Name == "top_k" {
			off = strings.Trim(fmt.Sprint(append([]float64{0}, s.Off...)), "[]")
		}
		row := fmt.Sprintf(`<label for="%s">%s</label><input id="%[1]s" type="range" min="0" max="%[3]g" step="%g" data-off="%s"><output for="%[1]s"></output>`,
			s.Name, sliderLabel(s.Spelt()), s.Slider[0], s.Slider[1], off)
		if s.Always {
			usual = append(usual, row...)
		} else {
			more = append(more, row...)
		}
	}
	if more != nil {
		more = fmt.Appendf(nil, `<details><summary>More stages</summary><div class="sliders">%s</div></details>`, more)
	}
	text, err := page.ReadFile("lab/index.html")
	if err != nil {
		return err
	}
	text = bytes.Replace(text, []byte("<!-- sliders -->"), fmt.Appendf(nil, `<div class="sliders">%s</div>%s`, usual, more), 1)
	x.writer.Header().Set("Content-Security-Policy", pagePolicy)
	http.ServeContent(x.writer, x.request, "index.html", time.Time{}, bytes.NewReader(text))
	return nil
}

func sliderLabel(name string) string {
	return strings.NewReplacer("Xtc-", "XTC ", "Dry-", "DRY ").Replace(strings.ToUpper(name[:1]) + name[1:])
}

// sliderValues returns where the sliders start.
func sliderValues(c sampler.Config) object {
	values := object{}
	for _, s := range declared {
		if len(s.Slider) > 0 {
			values[s.Name] = s.Pointer(&c)
		}
	}
	return values
}
