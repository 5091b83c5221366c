package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lockstep/lockstep/internal/setting"
	"github.com/lockstep/lockstep/sampler"
)

var declared = setting.Of[sampler.Config]()

// samplingFlags are the flags of every command that samples: one for each setting that [sampler.Config] declares.
type samplingFlags struct {
	set       *pflag.FlagSet
	values    sampler.Config
	seed      seedValue
	shortTemp string // the text given to -t
	biases    []string
}

// seedLimit bounds a random seed to what survives a JSON reader that holds numbers as float64.
const seedLimit = 1 << 53

// register adds the flags to a command's own set; a persistent set would lose the difference between -t and --temp.
func (f *samplingFlags) register(set *pflag.FlagSet) {
	f.set, f.values = set, sampler.Defaults()
	for _, s := range declared {
		switch p := s.Pointer(&f.values).(type) {
		case *float64:
			if s.Flag == "top-p" {
				set.VarP((*topPValue)(p), s.Flag, s.Short, s.Help)
			} else {
				set.Float64VarP(p, s.Flag, s.Short, *p, s.Help)
			}
		case *int:
			set.IntVarP(p, s.Flag, s.Short, *p, s.Help)
		case *bool:
			set.BoolVarP(p, s.Flag, s.Short, *p, s.Help)
		case *[]string:
			set.VarP(&textsValue{texts: p}, s.Flag, s.Short, s.Help)
		case *uint64:
			set.VarP(&f.seed, s.Flag, s.Short, s.Help)
		case *map[int32]float64:
			set.StringArrayVarP(&f.biases, s.Flag, s.Short, nil, s.Help)
		default:
			panic(fmt.Sprintf("--%s is a %s, for which there is no kind of flag", s.Flag, s.Field.Type))
		}
	}

	// pflag does not say which spelling of a flag was used. So -t is parsed as a hidden flag of its own, and only the
	// help shows it beside --temp.
	set.StringVarP(&f.shortTemp, "t", "t", "", "")
	short := set.Lookup("t")
	short.Hidden, short.Shorthand, set.Lookup("temp").Shorthand = true, "", "t"
}

// apply returns base with the flags that were given in place of its values, and a random seed unless one was given.
func (f *samplingFlags) apply(base sampler.Config) (sampler.Config, error) {
	c := base
	for _, s := range declared {
		if f.set.Changed(s.Flag) {
			s.In(&c).Set(s.In(&f.values))
		}
	}
	c.Seed = *cmp.Or(f.seed.given, new(rand.Uint64N(seedLimit)))

	var err error
	if f.set.Changed("t") {
		if c.Temperature, err = f.parseShortTemp(); err != nil {
			return c, err
		}
	}
	if c.LogitBias, err = addBiases(base.LogitBias, f.biases); err != nil {
		return c, err
	}
	return c, c.Validate()
}

// parseShortTemp refuses what looks like llama.cpp's -t, a number of threads.
func (f *samplingFlags) parseShortTemp() (float64, error) {
	if f.set.Changed("temp") {
		return 0, errors.New("-t and --temp are the same setting; give one of them")
	}
	if n, err := strconv.Atoi(f.shortTemp); err == nil && n > 2 {
		return 0, fmt.Errorf("-t is the temperature: for threads use --threads %d, or to mean it use --temp %d", n, n)
	}
	temp, err := strconv.ParseFloat(f.shortTemp, 64)
	if err != nil {
		return 0, fmt.Errorf("-t is the temperature, a number such as 0.7, not %q", f.shortTemp)
	}
	return temp, nil
}

// seedValue takes llama.cpp's -1, which asks for a random seed.
type seedValue struct{ given *uint64 }

func (s *seedValue) Type() string   { return "uint64" }
func (s *seedValue) String() string { return fmt.Sprint(*cmp.Or(s.given, new(uint64))) }

func (s *seedValue) Set(text string) error {
	if s.given = nil; text == "-1" {
		return nil
	}
	seed, err := strconv.ParseUint(text, 0, 64)
	s.given = &seed
	return err
}

// textsValue is a repeatable flag as llama.cpp reads it: the first replaces the default, "none" empties it, and \n is a newline.
type textsValue struct {
	texts *[]string
	given bool
}

var escapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\'`, "'", `\\`, `\`)

func (v *textsValue) Type() string   { return "texts" }
func (v *textsValue) String() string { return fmt.Sprintf("%q", *v.texts) }

func (v *textsValue) Set(text string) error {
	if !v.given || text == "none" {
		*v.texts, v.given = []string{}, true
	}
	if text != "none" {
		*v.texts = append(*v.texts, escapes.Replace(text))
	}
	return nil
}

// topPValue is a float flag whose error allows for llama.cpp's -p, a prompt.
type topPValue float64

func (p *topPValue) Type() string   { return "float64" }
func (p *topPValue) String() string { return fmt.Sprint(float64(*p)) }

func (p *topPValue) Set(text string) error {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return errors.New("top-p is a number from 0 to 1; for a prompt use --prompt, or give it as the argument")
	}
	*p = topPValue(value)
	return nil
}

// addBiases returns base plus flags such as 15+2.5, 15-1 and 15-inf. Several for one token add up.
func addBiases(base map[int32]float64, flags []string) (map[int32]float64, error) {
	if len(flags) == 0 {
		return base, nil
	}
	biases := map[int32]float64{}
	maps.Copy(biases, base)
	for _, text := range flags {
		sign := max(0, strings.IndexAny(text, "+-"))
		token, tokenErr := strconv.ParseInt(text[:sign], 10, 32)
		bias, biasErr := strconv.ParseFloat(text[sign:], 64)
		if tokenErr != nil || biasErr != nil || math.IsInf(bias, 1) {
			return nil, fmt.Errorf("--logit-bias %q needs a token id and a bias, as in 15+2.5, 15-1 or 15-inf", text)
		}
		biases[int32(token)] += bias
	}
	return biases, nil
}
