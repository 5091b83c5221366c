// Package settingtest gives tests a value for every setting of the sampler, so that they cover one that is added later.
package settingtest

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/lockstep/lockstep/internal/setting"
	"github.com/lockstep/lockstep/sampler"
)

// Declared is every setting.
var Declared = setting.Of[sampler.Config]()

// Unusual returns settings that are all in range, all on, and none at its default. Their tokens are below 16.
func Unusual() (c sampler.Config) {
	for i, s := range Declared {
		switch p := s.Pointer(&c).(type) {
		case *float64:
			*p = max(s.Range[0], 0) + float64(i+1)/128
		case *int:
			*p = 3 + i
		case *bool:
			*p = true
		case *uint64:
			*p = math.MaxUint64
		case *map[int32]float64:
			*p = map[int32]float64{10: 1.5}
		case *[]string:
			*p = []string{"7"}
		default:
			panic(fmt.Sprintf("there is no unusual %T", p))
		}
	}
	return c
}

// JSON returns a config as an object with every setting's name.
func JSON(c sampler.Config) string {
	values := map[string]any{}
	for _, s := range Declared {
		values[s.Name] = s.Pointer(&c)
	}
	text, err := json.Marshal(values)
	if err != nil {
		panic(err)
	}
	return string(text)
}
