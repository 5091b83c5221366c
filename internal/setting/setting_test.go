package setting

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAWrongDeclarationPanics(t *testing.T) {
	for want, of := range map[string]func() []*Setting{
		"it needs a name and a help": Of[struct{ A bool }],
		"needs a range": Of[struct {
			A int `name:"a" help:"a"`
		}],
		"slider needs 2 numbers": Of[struct {
			A int `name:"a" help:"a" range:"0,1" slider:"1"`
		}],
		"an earlier setting": Of[struct {
			A bool `name:"a" help:"a" with:"b"`
		}],
		"cannot unmarshal": Of[struct {
			A bool `name:"a" help:"a" default:"1"`
		}],
		"another setting has its name": Of[struct {
			A, B bool `name:"a" help:"a"`
		}],
	} {
		func() {
			defer func() { assert.Contains(t, recover(), want) }()
			of()
		}()
	}
}

func TestZeroIsInRangeOnlyWhileItIsIdle(t *testing.T) {
	type config struct {
		Gain float64 `name:"gain" help:"a" range:"0.5,2" off:"1"`
		Span int     `name:"gain_span" help:"a" range:"1,inf" must:"1 or more" with:"gain"`
	}
	gain, span := Of[config]()[0], Of[config]()[1]
	for _, idle := range []*config{{0, 0}, {1, 0}} {
		assert.False(t, span.On(idle))
		assert.NoError(t, gain.Check(idle))
		assert.NoError(t, span.Check(idle))
	}
	assert.EqualError(t, gain.Check(&config{Gain: 0.25}), "gain is 0.25; it must be from 0.5 to 2")
	assert.EqualError(t, span.Check(&config{Gain: 2}), "gain-span is 0; it must be 1 or more")
	assert.Error(t, span.Check(&config{Span: -1}))
}
